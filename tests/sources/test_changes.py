"""A recording that changes is matched to what was mined of it, and only the spans that read a change are new."""

import os
import shutil

import cv2
import numpy as np
import pytest

from tests.recordings import panning, write_images, write_video
from tests.sources.reading import frames_of, only, pixels
from trackmine.files import Location
from trackmine.schemas.recordings import Span
from trackmine.schemas.shards import ShardPlan, ShardReport
from trackmine.sources.changes import EarlierMining, could_be_same, is_at_its_path, match_footage
from trackmine.sources.digests import _checksum_file
from trackmine.sources.read import fetch_frames, read_span
from trackmine.sources.source import Frame
from trackmine.sources.source_kinds import open_source
from trackmine.sources.spans import checksum_span, plan_spans, sampled

SECONDS, OVERLAP = 1, 0.2
PICTURES = panning(60)
LOW_DELAY = {"options": {"qp": "10", "bf": "0"}}


def mine(sequence, spans=None, with_checksums=True):
    """What a run keeps of a recording, through JSON."""
    spans, reports, frames = spans or plan_spans(sequence, SECONDS, OVERLAP), {}, []
    for span in spans:
        items = list(read_span(sequence, span))
        owned = [item for item in items if isinstance(item, Frame) and span.owns(item.time)]
        problems = [item for item in items if not isinstance(item, Frame)]
        checksums = checksum_span(sequence, span) if with_checksums else None
        report = ShardReport(frames=len(owned), problems=problems, checksums=checksums)
        reports[span.digest] = ShardReport.model_validate_json(report.model_dump_json())
        frames += owned
    plan = ShardPlan.model_validate_json(ShardPlan(sequence=sequence, spans=spans).model_dump_json())
    rows = [(frame.number, frame.time, frame.locator) for frame in frames]
    jpegs = [
        (f.time, cv2.imencode(".jpg", pixels(f)[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 65))[1]) for f in frames[::4]
    ]
    return EarlierMining(plan, lambda: reports, lambda: rows, lambda: [(time, bytes(jpeg)) for time, jpeg in jpegs])


def replan(path, earlier):
    """The match, the new plan, and the start of each span that must be mined."""
    found = only(path)
    assert could_be_same(found, earlier.plan.sequence)
    same = match_footage(found, earlier)
    spans = plan_spans(same.sequence, SECONDS, OVERLAP, earlier)
    return same, spans, [span.start for span in spans if span.digest not in earlier.reports()]


def walker(start, count=30):
    """A fixed camera, and one small figure that walks by for a second."""
    scenes = [PICTURES[0].copy() for _ in range(count)]
    for step, scene in enumerate(scenes[10:20]):
        scene[20:36, start + 3 * step :][:, :7] = 255
    return scenes


def test_appended_frames_leave_the_earlier_spans_alone(tmp_path):
    earlier = mine(only(write_images(tmp_path, PICTURES[:35])))
    same, _, fresh = replan(write_images(tmp_path, PICTURES), earlier)
    assert fresh == [3, 4, 5]
    assert same.times == {index / 10: index / 10 for index in range(35)}


@pytest.mark.parametrize(("bad", "fresh"), [([15], [1]), ([0], [0]), ([*range(12, 18), 45], [1, 4])])
@pytest.mark.parametrize("with_checksums", [True, False], ids=["today", "version-1"])
def test_removed_bad_images_leave_holes_so_later_frames_keep_their_times(tmp_path, bad, fresh, with_checksums):
    write_images(tmp_path, PICTURES)
    for number in bad:
        (tmp_path / f"{number}.png").write_bytes(b"torn %d" % number)
    earlier = mine(only(tmp_path), with_checksums=with_checksums)
    for number in bad:
        (tmp_path / f"{number}.png").unlink()
    same, spans, to_mine = replan(tmp_path, earlier)
    assert to_mine == fresh
    assert [(frame.number, frame.time, frame.locator) for frame in frames_of(same.sequence)] == earlier.frames()
    assert np.array_equal(pixels(next(fetch_frames(same.sequence, ["50.png"]))), PICTURES[50])
    again, _, to_mine = replan(tmp_path, mine(same.sequence, spans))
    assert (again.sequence, to_mine) == (same.sequence, [])


@pytest.mark.parametrize(("count", "owned"), [(20, [10, 10]), (23, [10, 13]), (24, [10, 10, 4]), (3, [3])])
def test_a_short_rest_joins_the_last_span(tmp_path, count, owned):
    mined = mine(only(write_images(tmp_path, PICTURES[:count])))
    assert [mined.reports()[span.digest].frames for span in mined.plan.spans] == owned


def test_an_inserted_frame_shifts_the_later_ones(tmp_path):
    earlier = mine(only(write_images(tmp_path, PICTURES[:35])))
    same, _, fresh = replan(write_images(tmp_path, panning(1, seed=1), "24b.png"), earlier)
    assert (fresh, same.times[2.4], same.times[2.5]) == ([2, 3], 2.4, 2.6)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264"])
@pytest.mark.parametrize("options", [LOW_DELAY, {"options": {"qp": "10"}}], ids=["low-delay", "b-frames"])
def test_a_video_that_was_cut_short_or_still_recording_is_mined_from_where_it_ended(tmp_path, name, options):
    muxer = {"movflags": "faststart"} if name == "a.mp4" else None
    path = write_video(tmp_path / name, PICTURES, muxer=muxer, **options)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 3 // 5])
    earlier = mine(only(path))
    path.write_bytes(whole)
    same, spans, fresh = replan(path, earlier)
    last = earlier.frames()[-1][1]
    assert [span.start for span in spans] == list(range(len(spans)))
    assert 0 < fresh[0] <= last < fresh[0] + 2 and fresh == [span.start for span in spans if span.start >= fresh[0]]
    assert len(same.times) >= len(earlier.frames()) - 4


def test_a_recording_that_moved_and_grew_is_found_again_but_not_while_it_is_still_there(tmp_path):
    earlier = mine(only(write_images(tmp_path / "old", PICTURES[:35])))
    write_images(tmp_path / "new", PICTURES)
    assert match_footage(only(tmp_path / "new"), earlier) is None
    shutil.rmtree(tmp_path / "old")
    assert replan(tmp_path / "new", earlier)[2] == [3, 4, 5]


@pytest.mark.parametrize("with_checksums", [True, False], ids=["today", "version-1"])
def test_footage_that_was_encoded_again_is_the_same(tmp_path, with_checksums):
    earlier = mine(only(write_video(tmp_path / "a.mp4", walker(5))), with_checksums=with_checksums)
    same, _, _ = replan(write_video(tmp_path / "a.mp4", walker(5, 40), options={"crf": "18"}), earlier)
    assert len(same.times) == 30


@pytest.mark.parametrize("with_checksums", [True, False], ids=["today", "version-1"])
@pytest.mark.parametrize("name", ["FILE0001.mp4", "frames"])
def test_later_footage_of_a_fixed_camera_is_other_footage(tmp_path, name, with_checksums):
    write, path = write_images if name == "frames" else write_video, tmp_path / name
    write(path, walker(5))
    if name == "frames":
        (path / "3.png").write_bytes(b"torn")
    earlier = mine(only(path), with_checksums=with_checksums)
    assert is_at_its_path(earlier.plan.sequence)
    assert match_footage(only(write(path, walker(50))), earlier) is None
    assert not is_at_its_path(earlier.plan.sequence)


def test_a_change_that_would_drop_mined_frames_is_another_recording(tmp_path):
    folder = write_images(tmp_path / "frames", PICTURES)
    earlier = mine(only(folder))
    assert match_footage(only(*sorted(folder.iterdir())[1:]), earlier) is None
    for number in range(40, 60):
        (folder / f"{number}.png").unlink()
    assert match_footage(only(folder), earlier) is None


def test_two_patterns_in_one_folder_are_two_recordings_that_both_remain(tmp_path):
    for camera in (1, 2):
        write_images(tmp_path, panning(12, seed=camera), f"cam{camera}_{{}}.png")
    earlier = mine(only(tmp_path / "cam1_*.png"))
    assert match_footage(only(tmp_path / "cam2_*.png"), earlier) is None
    assert is_at_its_path(earlier.plan.sequence)


def test_an_edit_that_keeps_size_and_modification_time_is_seen_and_a_touch_is_not(tmp_path):
    write_images(tmp_path, PICTURES, "{}.jpg")
    file = tmp_path / "13.jpg"
    file.write_bytes(file.read_bytes().ljust(9000, b"\0"))
    earlier, before = mine(only(tmp_path)), file.stat()
    for each in tmp_path.iterdir():
        os.utime(each, ns=(0, before.st_mtime_ns))
    assert replan(tmp_path, earlier)[2] == []
    file.write_bytes((tmp_path / "50.jpg").read_bytes().ljust(9000, b"\0"))
    os.utime(file, ns=(0, before.st_mtime_ns))
    same, spans, fresh = replan(tmp_path, earlier)
    assert (same.times, fresh) == (None, [1])
    assert replan(tmp_path, earlier)[1] == spans
    assert replan(tmp_path, mine(same.sequence, spans))[2] == []


def test_an_edit_that_keeps_the_size_is_seen_on_object_storage(tmp_path):
    folder = Location.of(f"memory://{tmp_path.name}")
    jpegs = [bytes(cv2.imencode(".jpg", picture)[1]).ljust(9000, b"\0") for picture in PICTURES]
    for number, jpeg in enumerate(jpegs):
        (folder / f"{number}.jpg").write_bytes(jpeg)
    earlier = mine(only(folder))
    (folder / "13.jpg").write_bytes(jpegs[50])
    (folder / "44.jpg").write_bytes(jpegs[44])
    assert replan(folder, earlier)[2] == [1]
    folder.filesystem.rm(folder.path, recursive=True)


def test_a_video_edited_in_place_is_mined_again_where_it_changed(tmp_path):
    path = write_video(tmp_path / "a.mp4", PICTURES, **LOW_DELAY)
    earlier, content = mine(only(path)), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert replan(path, earlier)[2] in ([2], [3], [2, 3], [1, 2, 3])


def test_untouched_files_are_not_read_again(tmp_path, monkeypatch):
    earlier = mine(only(write_images(tmp_path, PICTURES[:35])))
    read = []
    monkeypatch.setattr(
        "trackmine.sources.digests._checksum_file",
        lambda file, real=_checksum_file: read.append(file.name) or real(file),
    )
    write_images(tmp_path, PICTURES[35:36], "35.png")
    assert replan(tmp_path, earlier)[2] == [3]
    assert min(int(name.partition(".")[0]) for name in read) == 28


def test_a_plan_of_version_1_keeps_its_equal_spans_as_the_recording_grows(tmp_path):
    sequence = only(write_images(tmp_path, PICTURES[:24]))
    bounds = [(0.0, 0.8), (0.8, 1.6), (1.6, None)]
    spans = [Span(start=start, end=end, overlap=OVERLAP, expected_frames=8, digest="") for start, end in bounds]
    spans = [sampled(span, sequence, open_source(sequence)).model_copy(update={"stamp": None}) for span in spans]
    earlier = mine(sequence, spans, with_checksums=False)
    assert replan(tmp_path, earlier)[2] == []
    _, spans, fresh = replan(write_images(tmp_path, PICTURES[:35]), earlier)
    assert ([span.start for span in spans], fresh) == ([0, 0.8, 1.6, 2, 3], [1.6, 2, 3])


def test_a_folder_that_version_1_read_otherwise_stays_as_it_was_mined(tmp_path):
    write_images(tmp_path, PICTURES[:4], "{}.jpg")
    write_images(tmp_path, [np.zeros((64, 96), np.uint8)] * 4, "{}_mask.png")
    stored = only(tmp_path).model_copy(update={"layout": {"fps": 10.0}, "expected_frames": 8, "duration": 0.8})
    stored = stored.model_copy(update={"fingerprint": open_source(stored).identify()})
    same, _, fresh = replan(tmp_path, mine(stored, with_checksums=False))
    assert (len(frames_of(same.sequence)), same.sequence.fingerprint, fresh) == (8, stored.fingerprint, [])
    assert "forget" in same.sequence.notes[0]
