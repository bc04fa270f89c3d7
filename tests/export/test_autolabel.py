"""`autolabel`, and the export that completes its labels with it."""

import json
import shutil
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import trackmine
from tests.cluster.services import free_ports
from tests.faults.mining import kill_tree, wait_for
from tests.runs import Thing, build_run
from trackmine import TrackmineError
from trackmine.cli.main import main
from trackmine.export.frame_choice import NO_RECORDING
from trackmine.store.corrections import SetBox, correct

# What the footage shows. Kind 2 is a bin.
FOOTAGE = {
    "named": Thing("named", kind=2, frames=range(20), box=(10, 10, 30, 40)),
    "unnamed": Thing("unnamed", kind=2, frames=range(5, 15), box=(100, 10, 120, 40)),
    "missed": Thing("missed", kind=2, frames=range(26, 38), box=(10, 60, 22, 74), speed=14),
    "poster": Thing("poster", kind=2, frames=range(10), box=(200, 10, 220, 40)),
    "car": Thing("car", "car", frames=range(40), box=(10, 130, 70, 170)),
    "sign": Thing("sign", kind=3, frames=range(10), box=(250, 90, 270, 110)),
}
LOOSE = replace(FOOTAGE["named"], frames=range(5, 12), box=(17, 6, 44, 45))
BINS = [FOOTAGE[name] for name in ("named", "unnamed", "missed")]


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    things = [LOOSE, *(FOOTAGE[name] for name in ("unnamed", "poster", "car", "sign"))]
    run = build_run(tmp_path_factory.mktemp("mined"), things, footage=list(FOOTAGE.values()))
    trackmine.name(run, "bin", tracks="named")
    trackmine.name(run, verdict="junk", tracks="poster")
    return run


@pytest.fixture
def run(mined, tmp_path):
    return trackmine.open_run(shutil.copytree(mined.root.path, tmp_path / "run"))


def boxes(run, category):
    rows = run.query("FROM observations JOIN categories USING (track_id) WHERE category = ?", [category]).to_pylist()
    return sorted((row["frame"], *(round(row[edge]) for edge in ("x1", "y1", "x2", "y2"))) for row in rows)


def truth(things, frames=range(40)):
    return sorted((frame, *thing.box_at(frame)) for thing in things for frame in thing.frames if frame in frames)


def sources(run):
    rows = run.query("SELECT track_id, category, source FROM categories").to_pylist()
    return {row["track_id"]: (row["category"], row["source"]) for row in rows}


def added(run):
    return run.query("SELECT track_id FROM findings WHERE added")["track_id"].to_pylist()


def test_it_adds_the_missed_refines_the_named_recognises_the_unknown_and_obeys_verdicts(run, stand_in, capsys):
    assert main(["autolabel", str(run.root), "--steps", "7"]) == 0
    assert boxes(run, "bin") == truth(BINS)
    [new] = added(run)
    assert sources(run) == {
        "named": ("bin", "user"),
        "unnamed": ("bin", "model"),
        new: ("bin", "model"),
        "poster": (None, "user"),
        "car": ("car", "oracle"),
        "sign": (None, None),
    }
    assert stand_in.trainings[0].steps == 7
    assert "Detecting: 40 of 40" in capsys.readouterr().err


@pytest.mark.cluster
def test_a_second_call_replaces_the_findings_but_not_what_the_user_has_done_with_them(run, stand_in):
    trackmine.autolabel(run)
    [new] = added(run)
    assert (trackmine.autolabel(run).frames, added(run)) == (0, [new])
    trackmine.autolabel(run, stand_in.model(notice=3))
    assert (boxes(run, "bin"), boxes(run, "notice")) == (truth([LOOSE]), truth([FOOTAGE["sign"]]))
    assert new not in sources(run)

    trackmine.autolabel(run)
    trackmine.name(run, verdict="rejected", tracks=new)
    with run.connect() as connection:
        correct(connection, run, [SetBox("unnamed", 5, None), SetBox("named", 0, (1, 2, 30, 40))])
    trackmine.autolabel(run, stand_in.model(bin=2, notice=3))
    assert sources(run)[new][0] is None
    assert set(boxes(run, "bin")) ^ set(truth(BINS[:2])) == {
        (5, 100, 10, 120, 40),
        (0, 10, 10, 30, 40),
        (0, 1, 2, 30, 40),
    }


@pytest.mark.cluster
def test_a_given_model_relabels_the_oracles_tracks_but_not_the_users(run, stand_in):
    trackmine.autolabel(run, stand_in.model(van=0, barrel=2))
    assert (sources(run)["car"], sources(run)["named"]) == (("van", "model"), ("bin", "user"))
    assert boxes(run, "barrel") == truth(BINS[1:])


def test_a_failure_keeps_the_earlier_findings_and_the_same_command_carries_on(run, stand_in, capsys):
    trackmine.autolabel(run, stand_in.model(notice=3))
    stand_in.fails_on = 35
    assert main(["autolabel", str(run.root)]) == 1
    stand_in.fails_on = None
    assert "frames 32 to 39" in capsys.readouterr().out
    assert boxes(run, "notice")
    assert trackmine.autolabel(run).frames == 8
    assert boxes(run, "bin") == truth(BINS)


def exported(out):
    coco = json.loads((out / "annotations/instances_train.json").read_text())
    frames, names = {i["id"]: i["frame"] for i in coco["images"]}, {c["id"]: c["name"] for c in coco["categories"]}
    own = [(frames[a["image_id"]], *a["bbox"]) for a in coco["annotations"] if names[a["category_id"]] == "bin"]
    return sorted((frame, x, y, x + w, y + h) for frame, x, y, w, h in own), coco["images"]


@pytest.mark.parametrize("rate", [pytest.param(10, marks=pytest.mark.cluster), 5])
def test_an_export_is_complete_by_default_and_takes_frames_where_no_named_track_is(run, stand_in, tmp_path, rate):
    summary = trackmine.export(run, tmp_path / "out", category="bin", split="none", rate=rate)
    own, images = exported(tmp_path / "out")
    frames = [image["frame"] for image in images]
    assert own == truth(BINS, frames)
    assert max(frames) > 30
    assert (summary.incomplete, stand_in.frames) == ({}, 4 * rate)


def test_found_boxes_smaller_than_any_named_are_ignored_where_the_format_can_say_so(run, stand_in, tmp_path):
    settings = {"category": "bin", "split": "none", "thin": False, "images": False}
    coco, yolo = (trackmine.export(run, tmp_path / form, format=form, **settings) for form in ("coco", "yolo"))
    assert (coco.boxes["bin"], coco.doubtful_boxes) == ({"train": 30}, len(FOOTAGE["missed"].frames))
    assert (yolo.boxes["bin"], yolo.doubtful_frames) == ({"train": 42}, 0)


@pytest.mark.cluster
def test_what_scores_far_below_the_named_tracks_is_not_taken_for_their_class(stand_in, tmp_path):
    look_alike = replace(FOOTAGE["sign"], kind=5)
    run = build_run(tmp_path, [FOOTAGE["named"]], footage=[FOOTAGE["named"], FOOTAGE["unnamed"], look_alike])
    trackmine.name(run, "bin", tracks="named")
    trackmine.autolabel(run)
    assert boxes(run, "bin") == truth(BINS[:2])
    trackmine.name(run, verdict="cleared", tracks="named")
    trackmine.autolabel(run, stand_in.model(bin=2))
    assert boxes(run, "bin") == truth([*BINS[:2], look_alike])


@pytest.mark.cluster
def test_an_export_detects_again_only_when_names_have_changed_and_keeps_other_findings(run, stand_in, tmp_path):
    def export(**settings):
        return trackmine.export(run, tmp_path / "out", images=False, **settings)

    export(category="car")
    assert not stand_in.trainings
    trackmine.autolabel(run, stand_in.model(van=0))
    export()
    export()
    assert (len(stand_in.trainings), sources(run)["car"]) == (1, ("van", "model"))
    trackmine.name(run, "bin", tracks="unnamed")
    export()
    assert len(stand_in.trainings) == 2
    assert boxes(run, "van") == truth([FOOTAGE["car"]])


@pytest.mark.parametrize(("words", "reason"), [([], "Name more."), (["--no-complete"], "--no-complete was given")])
def test_labels_that_are_not_complete_say_so_everywhere(run, stand_in, tmp_path, capsys, words, reason):
    stand_in.usable, out = False, tmp_path / "out"
    assert main(["export", str(run.root), "--out", str(out), "--split", "none", "--class", "bin", *words]) == 0
    printed = capsys.readouterr()
    assert reason in printed.err
    assert "NOT COMPLETE: objects of bin" in printed.out
    assert reason in (out / "samples.html").read_text(encoding="utf-8")
    assert all(image["not_exhaustive_category_ids"] == [1] for image in exported(out)[1])
    assert not stand_in.frames


def test_a_detector_that_is_not_usable_labels_nothing(run, stand_in, tmp_path):
    stand_in.usable = False
    with pytest.raises(TrackmineError, match="Name more"):
        trackmine.autolabel(run)
    with pytest.raises(TrackmineError, match="nothing was exported"):
        trackmine.export(run, tmp_path / "out", complete=True)
    assert not (tmp_path / "out").exists()
    assert boxes(run, "bin") == truth([LOOSE])


@pytest.fixture(params=["local", pytest.param("portable", marks=pytest.mark.cluster)])
def flags(request):
    """Beam's flags for this machine, or for a job service with an external worker pool, as Flink has."""
    if request.param == "local":
        yield []
        return
    jobs, pool = free_ports(2)
    program = [sys.executable, "-P", Path(__file__).parents[1] / "cluster/beam_servers.py"]
    with ExitStack() as stack:
        for words in (["jobs", jobs, pool], ["workers", pool]):
            stack.callback(kill_tree, server := psutil.Popen([*program, *map(str, words)]))
            wait_for(server.net_connections, server)
        external = ["--environment_type=EXTERNAL", f"--environment_config=127.0.0.1:{pool}"]
        yield ["--runner=PortableRunner", f"--job_endpoint=127.0.0.1:{jobs}", *external]


def test_a_real_detector_labels_a_run_of_format_version_1_in_a_supervised_worker(tmp_path, flags):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/v1.zip", tmp_path)
    run = trackmine.open_run(tmp_path / "run")
    moved = run.manifest.sequences[0].model_copy(update={"uri": str(tmp_path / "street")})
    (tmp_path / "run/manifest.json").write_text(
        run.manifest.model_copy(update={"sequences": [moved]}).model_dump_json()
    )
    for table in ("tracks", "observations", "crops", "embeddings"):  # as if mining had missed the bicycle
        for file in (tmp_path / "run" / table).iterdir():
            pq.write_table(pq.read_table(file, filters=[("track_id", "!=", "t2ffe721995dbee2")]), file)
    done = trackmine.autolabel(run, tmp_path / "model", workers=1, beam_options=flags)
    assert (done.frames, done.problems) == (8, [])
    assert sorted(sources(run).values()) == [("Türschwelle", "user"), ("bicycle", "model")]
    detected = pq.read_table(tmp_path / "found.parquet", filters=[("score", ">", 0.5)]).to_pylist()
    expected = [[row[column] for column in ("frame", "x1", "y1", "x2", "y2")] for row in detected]
    assert np.allclose(boxes(run, "bicycle"), expected, atol=1.5)
    assert len(run.table("embeddings")) == 2


@pytest.mark.cluster
def test_a_recording_that_is_gone_is_named_and_the_others_are_done(stand_in, tmp_path):
    run = build_run(tmp_path, [Thing(day, kind=2, frames=range(2), sequence=day) for day in ("monday", "tuesday")])
    trackmine.name(run, "bin", tracks=["monday", "tuesday"])
    monday, tuesday = run.manifest.sequences
    shutil.rmtree(monday.uri)
    run.save_manifest(
        run.manifest.model_copy(update={"sequences": [monday.model_copy(update={"missing": True}), tuesday]})
    )
    summary = trackmine.export(run.root.uri, tmp_path / "out")
    assert (summary.frames, summary.left_out, summary.incomplete) == ({"train": 1}, {NO_RECORDING: 1}, {})
    assert [problem.uri for problem in trackmine.autolabel(run).problems] == [monday.uri]
