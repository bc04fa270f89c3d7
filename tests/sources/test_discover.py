import os
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest
from PIL import Image

from tests.recordings import panning, write_images, write_kitti_drive, write_robotcar, write_video
from tests.sources.reading import digests, find, frames_of, only
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.manifest import Manifest
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.discover import count_passed_over, find_sequences, survey_inputs


def clip(path, seed=0):
    return write_video(path, panning(3, seed=seed))


def names(*inputs):
    return [sequence.name for sequence in find(*inputs)[0]]


@pytest.fixture
def disk(tmp_path):
    root = tmp_path / """Zoë's "disk" [2]"""
    clip(root / "trips/été [1].MP4")
    write_images(root / "trips/stills", panning(3, seed=1))
    write_kitti_drive(root / "kitti/2011_09_26")
    write_robotcar(root / "oxford", {"stereo/centre": panning(2, seed=9)}, [0, 0.1], poses=[np.eye(4)] * 2)
    (root / "notes.txt").write_text("not a recording")
    return root


def test_a_disk_of_every_kind_is_recognised_by_layout(disk):
    sequences, problems = find(disk)
    assert [(sequence.kind, sequence.name) for sequence in sequences] == [
        ("kitti-raw", "2011_09_26_drive_0001_sync"),
        ("robotcar", "2014-05-13-16-53-20"),
        ("images", "stills"),
        ("video", "été [1]"),
    ]
    assert not problems


def test_moved_recordings_keep_their_fingerprints_and_shards(disk, tmp_path):
    before = [(sequence.fingerprint, digests(sequence)) for sequence in find(disk)[0]]
    moved = shutil.copytree(disk, tmp_path / "moved", copy_function=shutil.copy)
    (moved / "trips/été [1].MP4").rename(moved / "trips/z.mp4")
    assert [(sequence.fingerprint, digests(sequence)) for sequence in find(moved)[0]] == before


def test_object_storage_reads_like_a_disk(disk, tmp_path):
    store, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    for file in disk.rglob("*"):
        if file.is_file():
            store.pipe_file(f"{url}/{file.relative_to(disk)}", file.read_bytes())
    remote, local = find(url)[0], find(disk)[0]
    assert [(digests(s), len(frames_of(s))) for s in remote] == [(digests(s), len(frames_of(s))) for s in local]
    assert names(f"{url}/*/*.MP4") == ["été [1]"]
    store.rm(url, recursive=True)


def test_patterns_match_but_a_literal_name_wins(disk):
    clip(disk / "trips/été 1.MP4", seed=5)
    assert names(disk / "trips/été [1].MP4") == ["été [1]"]
    assert names(disk / "trips/été [0-9].MP4") == ["été 1"]
    assert names(disk / "**/*.MP4") == ["été 1", "été [1]"]
    assert len(names(disk / "*")) == 5


def test_images_named_by_a_pattern_or_by_the_shell_are_one_sequence(tmp_path):
    write_images(tmp_path, panning(12), "day_{}.png")
    write_images(tmp_path, panning(3, seed=1), "night_{}.png")
    assert [frame.locator for frame in frames_of(only(tmp_path / "day_1*"))] == [
        "day_1.png",
        "day_10.png",
        "day_11.png",
    ]
    assert len(frames_of(only(tmp_path / "day_?.png"))) == 10
    assert only(*tmp_path.iterdir()) == only(tmp_path)
    assert only(tmp_path / "day_3.png").name == "day_3"


def test_two_patterns_in_one_folder_are_two_sequences(tmp_path):
    for camera in (1, 2):
        write_images(tmp_path / "d", panning(3, seed=camera), f"cam{camera}_{{:03d}}.png")
    sequences, _ = find(tmp_path / "d/cam1_*.png", tmp_path / "d/cam2_*.png")
    assert [(sequence.name, len(frames_of(sequence))) for sequence in sequences] == [("d_cam1", 3), ("d_cam2", 3)]


def test_a_video_is_found_under_any_suffix_and_other_files_are_counted(tmp_path):
    for seed, name in enumerate(["a.insv", "b", "c.mp4", "c.lrv"]):
        clip(tmp_path / "new.mp4", seed).rename(tmp_path / name)
    for name in ("1.txt", "2.txt", "scan.bin", "d.insv"):
        (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    for given in (tmp_path, tmp_path / "*"):
        survey = survey_inputs([str(given)], SourceSettings())
        assert (sorted(sequence.name for sequence in survey.sequences), survey.problems) == (["a", "b", "c"], [])
        assert count_passed_over(survey.passed_over) == "2 .txt files, 1 .bin file, 1 .insv file, 1 thumbnail"


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_called_an_archive(tmp_path, kind):
    write_video(tmp_path / "inside/a.ts", panning(9))
    archive = Path(shutil.make_archive(tmp_path / "downloads/drive", kind, tmp_path / "inside"))
    for given in (archive, archive.parent, shutil.copy(archive, tmp_path / "renamed.mp4")):
        with pytest.raises(TrackmineError, match="is an archive: unpack it"):
            find(given)
    survey = survey_inputs([str(clip(archive.parent / "b.mp4").parent)], SourceSettings())
    assert (count_passed_over(survey.passed_over), survey.problems) == (f"1 archive ({archive.name})", [])


def test_one_name_twice_is_two_sequences_and_one_content_twice_is_one(tmp_path):
    first = clip(tmp_path / "monday/front/clip.mp4")
    clip(tmp_path / "tuesday/front/clip.mp4", seed=1)
    shutil.copy(first, tmp_path / "z copy.mp4")
    assert names(tmp_path, first) == ["monday_clip", "tuesday_clip"]
    clip(tmp_path / "monday/front/clip.mkv", seed=2)
    assert len(set(names(tmp_path))) == 3


def test_the_output_folder_other_runs_and_loops_are_not_mined(tmp_path):
    clip(tmp_path / "a.mp4")
    clip(tmp_path / "out/report/b.mp4", seed=1)
    clip(tmp_path / "old/report/c.mp4", seed=2)
    (tmp_path / "old/manifest.json").write_text(Manifest(package_version="1").model_dump_json())
    (tmp_path / "manifest.json").write_text('["my own"]')
    for given in (tmp_path / "**/*.mp4", tmp_path / "*", tmp_path):
        sequences, _ = find_sequences([str(given)], SourceSettings(), Location.of(tmp_path / "out"))
        assert [sequence.name for sequence in sequences] == ["a"]
        if not (tmp_path / "loop").exists():
            (tmp_path / "loop").symlink_to(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"), [("gone.mp4", "does not exist"), ("*.avi", "matches nothing"), ("empty", "nothing to mine")]
)
def test_a_missing_or_empty_input_stops_everything(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    with pytest.raises(TrackmineError, match=message):
        find(clip(tmp_path / "good.mp4"), tmp_path / name)


def test_a_name_that_is_not_utf8_is_named(tmp_path):
    shutil.copy(clip(tmp_path / "good.mp4"), tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    (problem,) = find(tmp_path)[1]
    assert "rename" in problem.model_dump_json()


def write_mask(path, rows, mode="L"):
    mask = np.zeros((64, 96), np.uint8)
    mask[:rows] = 255
    layer = np.dstack([np.zeros((64, 96, 3), np.uint8), mask])
    (Image.fromarray(layer) if mode == "RGBA" else Image.fromarray(mask).convert(mode)).save(path)
    return path


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_each_camera_takes_its_own_ignore_mask(tmp_path, mode):
    clip(tmp_path / "a/front.mp4")
    clip(tmp_path / "a/rear.mp4", seed=1)
    write_images(tmp_path / "b/stills", panning(3, seed=2))
    write_images(tmp_path / "c", panning(3, seed=3))
    write_mask(tmp_path / "a/front.ignore.png", 4, mode)
    write_mask(tmp_path / "a/ignore.png", 8, mode)
    write_mask(tmp_path / "b/stills/ignore.png", 16, mode)
    sequences, _ = find(tmp_path, ignore_mask=write_mask(tmp_path / "c/clock.png", 32, mode))
    assert [len(frames_of(sequence)) for sequence in sequences] == [3] * 4
    assert [frames_of(sequence)[0].ignore.mean() * 64 for sequence in sequences] == [4, 8, 16, 32]
    assert frames_of(sequences[0])[0].ignore[0].all()


def test_a_new_mask_changes_the_shards_and_not_the_recording(tmp_path):
    plain = only(clip(tmp_path / "a.mp4"))
    write_mask(tmp_path / "a.ignore.png", 8)
    assert only(tmp_path).fingerprint == plain.fingerprint
    assert digests(only(tmp_path)) != digests(plain)


def test_a_mask_of_another_shape_or_one_shade_is_refused(tmp_path):
    video = write_video(tmp_path / "a.mp4", panning(2, (64, 64)))
    for rows, message in ((8, "96×64"), (64, "one shade")):
        with pytest.raises(TrackmineError, match=message):
            find(video, ignore_mask=write_mask(tmp_path / "mask.png", rows))
