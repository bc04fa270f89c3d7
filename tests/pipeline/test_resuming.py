"""What a repeated, extended or mistaken `mine` does, with the real models on small pictures."""

import shutil

import cv2
import pytest

import trackmine
from tests.recordings import write_images, write_video
from trackmine.cli.main import main
from trackmine.schemas.tables import MINED_TABLES

CHEAP = {"oracle_pixels": 160_000, "prompts": 32, "shard_seconds": 0.6, "carry_seconds": 0.3, "crops": 1}


def tables(run):
    return {name: run.query(f"FROM {name} ORDER BY ALL") for name in MINED_TABLES.keys() - {"sequences"}}


def shard_times(run):
    return {path.name: path.stat().st_mtime_ns for path in (run / "work/results").iterdir()}


@pytest.fixture(scope="module")
def pictures(street):
    return [cv2.resize(picture, (320, 136), interpolation=cv2.INTER_AREA) for picture in street[224:242]]


@pytest.fixture(scope="module")
def reference(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    return trackmine.mine(write_images(folder / "walk", pictures), folder / "run", workers=2, **CHEAP).run


@pytest.fixture
def copied(reference, tmp_path):
    """The reference's frames and run, both moved to a place with an awkward name."""
    folder = shutil.copytree(reference.root.parent.path, tmp_path / "Zoë's [disk] 2")
    return folder / "walk", folder / "run"


def test_an_object_that_crosses_shards_is_one_track(reference):
    assert trackmine.status(reference).shards_done == 3
    assert reference.query("SELECT frame_count FROM tracks WHERE label = 'bicycle'")["frame_count"].to_pylist() == [18]


def test_moved_input_is_not_mined_again_and_the_run_inside_it_is_not_mined(reference, copied):
    frames, run = copied
    before = shard_times(run)
    mined = trackmine.mine([frames.parent, frames], run)
    assert (mined.frames, mined.problems, shard_times(run)) == (0, [], before)
    assert tables(mined.run) == tables(reference)
    assert mined.run.table("sequences")["uri"].to_pylist() == [str(frames)]
    assert trackmine.mine(frames, run).published == []


def test_a_sample_projects_the_rest_and_the_full_run_reuses_it_on_another_number_of_workers(
    reference, copied, tmp_path
):
    out = tmp_path / "sampled"
    assert trackmine.mine(copied[0], out, sample="1%", **CHEAP).frames == 6
    status, sampled = trackmine.status(out), shard_times(out)
    assert (status.shards_done, status.shards_left) == (1, 2)
    assert status.seconds_left == pytest.approx(2 * sum(status.stage_seconds.values()))
    trackmine.name(out, "my bike", where="label = 'bicycle'")
    whole = trackmine.mine(copied[0], out, workers=1)
    assert whole.frames == 12 and sampled.items() <= shard_times(out).items()
    assert tables(whole.run) == tables(reference)
    assert whole.run.query(
        "SELECT label FROM tracks JOIN categories USING (track_id) WHERE name = 'my bike'"
    ).to_pylist() == [{"label": "bicycle"}]


def test_tables_without_their_marker_are_repaired(reference, copied):
    frames, run = copied
    trackmine.mine(frames, run)
    for path in [
        *(run / "work/published").iterdir(),
        *(run / "observations").glob("[!e]*"),
        *(run / "observations").glob("e[!m]*"),
    ]:
        path.unlink()
    assert tables(trackmine.mine(frames, run).run) == tables(reference)


def test_bad_files_are_named_the_rest_is_mined_and_mending_mines_only_them(pictures, copied, capsys):
    frames, run = copied
    trackmine.mine(frames, run)
    trackmine.name(run, "my bike", where="label = 'bicycle'")
    good, clip = (frames / "17.png").read_bytes(), frames.parent / "other" / "walk.mp4"
    (frames / "17.png").write_bytes(good[:500])
    clip.parent.mkdir()
    clip.write_bytes(b"not a video")
    command = ["mine", str(frames.parent), "--out", str(run)]
    for words, code in ((command, 1), (command, 1), (["status", str(run)], 0)):
        assert main(words) == code
        printed = capsys.readouterr().out
        assert "17.png" in printed and "walk.mp4" in printed
    assert "2 done, 1 failed" in printed
    before = shard_times(run)
    (frames / "17.png").write_bytes(good)
    write_video(clip, pictures[:3])
    assert main(command) == 0
    assert before.items() <= shard_times(run).items() and len(shard_times(run)) == len(before) + 2  # one of each
    opened = trackmine.open_run(run)
    assert trackmine.status(run).problems == []
    assert sorted(opened.table("sequences")["frame_count"].to_pylist()) == [3, 18]
    assert len(set(opened.table("sequences")["sequence"].to_pylist())) == 2
    assert len(opened.query("FROM tracks JOIN categories USING (track_id) WHERE name = 'my bike'")) == 1


def test_other_footage_at_the_same_path_joins_the_run_and_inherits_nothing(pictures, copied):
    frames, run = copied
    trackmine.mine(frames, run)
    trackmine.name(run, "my bike", where="label = 'bicycle'")
    shutil.rmtree(frames)
    both = trackmine.mine(write_images(frames, [picture[:, ::-1] for picture in pictures[:6]]), run, workers=1).run
    sql = """SELECT s.frame_count, missing, name FROM sequences AS s JOIN tracks USING (sequence)
        JOIN categories USING (track_id) WHERE label = 'bicycle' ORDER BY 1"""
    assert [tuple(row.values()) for row in both.query(sql).to_pylist()] == [(6, False, None), (18, True, "my bike")]


def test_large_fast_and_masked_video_gives_the_same_bicycle_in_its_own_pixels(reference, street, tmp_path):
    large = write_video(
        tmp_path / "large.mp4",
        [cv2.resize(p, (1920, 816)) for p in street[224:242]],
        50,
        options={"preset": "ultrafast"},
    )
    left_half = street[0] * 0
    left_half[:, :200] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), left_half)
    run = trackmine.mine(
        large,
        tmp_path / "run",
        ignore_mask=tmp_path / "mask.png",
        working_pixels=320 * 136,
        oracle_seconds=0.1,
        **CHEAP,
    ).run
    sql = """SELECT count(*) AS n, median(x1) AS x, median(y2) AS y
        FROM observations JOIN tracks USING (track_id) WHERE label = 'bicycle'"""
    (ours,), (small,) = run.query(sql).to_pylist(), reference.query(sql).to_pylist()
    assert ours["n"] == 18 and (ours["x"], ours["y"]) == pytest.approx((6 * small["x"], 6 * small["y"]), rel=0.06)
    assert not len(run.query("FROM observations WHERE measured AND (x1 + x2) / 2 < 560"))
    assert trackmine.mine(large, tmp_path / "run").frames == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--prompts", "64"], "prompts is 32, not 64"),
        (["--preset", "fast"], "preset is default, not fast"),
        (["--promts", "32"], "--promts is not an option"),
        (["--runner", "FlonkRunner"], "FlonkRunner"),
        (["--workers", "0"], "workers = '0'"),
        (["--sample", "150%"], "sample"),
    ],
)
def test_other_settings_and_mistaken_options_are_refused(copied, capsys, options, message):
    frames, run = copied
    manifest = (run / "manifest.json").read_bytes()
    assert main(["mine", str(frames), "--out", str(run), *options]) == 1
    assert message in capsys.readouterr().err
    assert (run / "manifest.json").read_bytes() == manifest


def test_a_settings_file_is_read_as_windows_saves_it_and_flags_override_it(copied, tmp_path, capsys):
    (tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbfshard-seconds = 0.6\r\n\r\nprompts = 64\r\n")
    command = ["mine", str(copied[0]), "--out", str(copied[1]), "--settings", str(tmp_path / "s.toml")]
    assert main(command) == 1 and "prompts is 32, not 64" in capsys.readouterr().err
    assert main([*command, "--prompts", "32", "--runner", "DirectRunner"]) == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["{}/nowhere"], "nowhere"),
        (["{}/empty"], "nothing to mine"),
        (["{}/walk", "--oracle", "{}/empty"], "no .safetensors"),
        (["{}/walk", "--proposer", "facebook/dinov2-small"], "must be a SAM 2 model"),
    ],
)
def test_a_bad_input_or_model_gives_one_message_and_no_run(copied, capsys, words, message):
    folder = copied[0].parent
    (folder / "empty").mkdir()
    assert main(["mine", *(word.format(folder) for word in words), "--out", str(folder / "new")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (folder / "new").exists()


def test_a_folder_with_the_users_own_tracks_is_not_made_a_run(copied, tmp_path):
    (tmp_path / "mine/tracks").mkdir(parents=True)
    with pytest.raises(trackmine.TrackmineError, match="already holds tracks"):
        trackmine.mine(copied[0], tmp_path / "mine")


def test_odd_recordings_are_mined_without_a_problem(pictures, tmp_path):
    odd = {
        "one": pictures[:1],
        "black": [picture * 0 for picture in pictures[:4]],
        "specks": [picture[:3, :5] for picture in pictures[:4]],
        "sizes": [pictures[0], pictures[1], pictures[2][:3, :5], pictures[3]],
    }
    folders = [write_images(tmp_path / name, frames) for name, frames in odd.items()]
    mined = trackmine.mine(folders, tmp_path / "run", workers=1, **CHEAP)
    counts = mined.run.query("SELECT sequence, count(*) FROM frames GROUP BY ALL").to_pydict().values()
    assert mined.problems == []
    assert dict(zip(*counts, strict=True)) == {name: len(frames) for name, frames in odd.items()}
    assert len(mined.run.query("FROM tracks WHERE sequence = 'one' AND label = 'bicycle'")) == 1
    assert not len(mined.run.query("FROM tracks WHERE sequence = 'black'"))
