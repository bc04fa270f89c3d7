import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recordings import panning, write_images, write_kitti_drive
from tests.sources.reading import digests, find, frames_of, only, through_spans
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.sources.kitti.text_files import CalibrationFile, parse_oxts, read_timestamps


@pytest.fixture
def drive(tmp_path):
    return write_kitti_drive(tmp_path / "2011_09_26")


def forward(frames):
    """Where each camera is, as the first sees it."""
    return np.array([(np.linalg.inv(frames[0].pose) @ frame.pose)[:3, 3] for frame in frames])


def test_a_drive_its_day_and_the_root_give_the_same_stereo_sequence(drive):
    sequence = only(drive)
    assert sequence == only(drive.parent) == only(drive.parent.parent)
    assert (sequence.calibration.fx, sequence.calibration.baseline) == (100, 0.5)
    assert sequence.start_time == datetime(2011, 9, 26, 11, tzinfo=UTC)
    frames = frames_of(sequence)
    assert forward(frames) == pytest.approx(np.outer(range(6), [0, 0, 1]), abs=1e-4)
    assert [picture.shape for picture in frames[0].read_pair((48, 32))] == [(32, 48)] * 2


def test_days_keep_their_own_sizes_and_calibrations(drive, tmp_path):
    write_kitti_drive(tmp_path / "2011_09_28", size=(80, 48))
    assert [(frames_of(s)[0].width, s.calibration.cx) for s in find(tmp_path)[0]] == [(96, 48), (80, 40)]


def test_numbers_and_times_hold_across_missing_frames_blank_lines_and_windows_line_ends(drive):
    for name in ("image_02/data/0000000002.png", "image_03/data/0000000004.png", "oxts/data/0000000005.txt"):
        (drive / name).unlink()
    lines = (drive / "image_02/timestamps.txt").read_text().splitlines()
    (drive / "image_02/timestamps.txt").write_text("\n".join([*lines[:2], "", "", *lines[4:], ""]))
    for file in drive.parent.rglob("*.txt"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    frames = frames_of(only(drive))
    assert [(frame.number, frame.time) for frame in frames] == [(n, n / 10) for n in (0, 1, 3, 4, 5)]
    assert [frame.number for frame in frames if frame.read_pair is None] == [4]
    assert [frame.number for frame in frames if frame.pose is None] == [5]


@pytest.mark.parametrize(("cameras", "used", "baseline"), [((2,), 2, None), ((3,), 3, None), ((0, 1), 0, 0.5)])
def test_whichever_cameras_are_there_are_used(tmp_path, cameras, used, baseline):
    sequence = only(write_kitti_drive(tmp_path / "2011_09_26", cameras=cameras))
    assert (sequence.camera, sequence.calibration.baseline) == (f"image_0{used}", baseline)
    assert len(frames_of(sequence)) == 6


def test_without_calibration_there_is_no_3d_and_a_note(drive):
    before = digests(only(drive))
    (drive.parent / "calib_cam_to_cam.txt").unlink()
    sequence = only(drive)
    assert sequence.calibration is None and "calib_cam_to_cam.txt" in sequence.notes[0]
    assert frames_of(sequence)[0].read_pair is None
    assert digests(sequence) != before


def test_archives_unpacked_into_their_own_folders_find_each_other(drive, tmp_path):
    shutil.move(drive, tmp_path / "root" / drive.name / "2011_09_26" / drive.name)
    shutil.move(drive.parent, tmp_path / "root/2011_09_26_calib/2011_09_26")
    assert only(tmp_path / "root").calibration.baseline == 0.5


def test_bad_partners_and_packets_are_named_and_their_frames_kept(drive):
    before = digests(only(drive), 0.2, 0)
    bad = {drive / "image_03/data/0000000002.png", drive / "oxts/data/0000000005.txt"}
    for file in bad:
        file.write_text("broken")
    frames, problems = through_spans(only(drive), 1)
    assert (len(frames), {problem.uri for problem in problems}) == (6, set(map(str, bad)))
    assert [old == new for old, new in zip(before, digests(only(drive), 0.2, 0), strict=True)] == [True, False, False]


@pytest.mark.parametrize("shape", [{"drive": "0002_extract"}, {"drive": "0002", "size": (1392, 512)}])
def test_an_unrectified_drive_is_refused_with_what_to_download(tmp_path, shape):
    with pytest.raises(TrackmineError, match=r"unrectified.*2011_09_26_drive_0002_sync\.zip"):
        find(write_kitti_drive(tmp_path / "2011_09_26", count=1, cameras=(2,), **shape))


def test_the_tracking_benchmark_is_one_stereo_sequence_a_number(tmp_path):
    for seed, split in enumerate(("training", "testing")):
        for camera in (2, 3):
            write_images(tmp_path / split / f"image_0{camera}/0007", panning(3, seed=seed + 5 * camera), "{:06d}.png")
        (tmp_path / split / "calib").mkdir()
        projections = "P2: 100 0 48 5 0 100 32 0 0 0 1 0\nP3: 100 0 48 -45 0 100 32 0 0 0 1 0\n"
        (tmp_path / split / "calib/0007.txt").write_text(projections)
    assert [(s.name, s.calibration.baseline) for s in find(tmp_path)[0]] == [
        ("testing_0007", 0.5),
        ("training_0007", 0.5),
    ]
    assert only(tmp_path / "training").name == only(tmp_path / "training/image_02/0007").name == "0007"


def test_real_poses_move_at_the_speed_that_oxts_measured(data):
    drive = data / "kitti-raw/2011_09_26/2011_09_26_drive_0001_sync"
    split = data / "kitti-tracking/training"
    for where, packets in (
        (drive, [np.loadtxt(file) for file in sorted(drive.glob("oxts/data/*"))]),
        (split, np.loadtxt(split / "oxts/0001.txt")),
    ):
        frames = frames_of(only(where))[:11]
        travelled = np.mean(np.array(packets)[:11, 8]) * frames[-1].time
        assert forward(frames)[-1] == pytest.approx([0, 0, travelled], abs=0.06 * travelled)
    assert only(drive).calibration.baseline == pytest.approx(0.5327, abs=1e-4)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return Location.of(tmp_path_factory.mktemp("kitti") / "file.txt")


@given(st.lists(st.tuples(st.integers(1000, 10**6), st.booleans()), min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_timestamps_keep_their_lines_and_always_rise(file, steps, ending):
    steps = [(0, True), *steps]
    micros = np.cumsum([step for step, _ in steps]).tolist()
    times = [datetime(2011, 9, 26, 23, 59, 59) + timedelta(microseconds=micro) for micro in micros]
    lines = [f"{time:%F %T.%f}000" if kept else "" for time, (_, kept) in zip(times, steps, strict=True)]
    file.write_bytes(ending.join(lines).encode())
    found, _ = read_timestamps(file, list(range(len(lines))))
    assert (np.diff(found) > 0).all()
    assert all(time == micro / 1e6 for time, micro, line in zip(found, micros, lines, strict=True) if line)


@given(st.lists(st.sampled_from(["P2:", "P3", "1", "0", "-2e3", "nan", "x", "\n", "2011-09-26", "1 0 0 0 1 0"])))
def test_any_text_is_parsed_or_refused(file, words):
    file.write_bytes(" ".join(words).encode())
    with suppress(TrackmineError):
        assert CalibrationFile(file).calibration(2, None).fx > 0
    with suppress(TrackmineError):
        assert np.isfinite(parse_oxts(" ".join(words), file)).all()
    with suppress(TrackmineError):
        assert read_timestamps(file, [0, 1])[0][0] == 0


@given(st.floats(100, 2000), st.floats(0.05, 2), st.sampled_from(["P{}:", "P{}", "P_rect_0{}:"]))
def test_a_written_calibration_is_read_back(file, focal, baseline, name):
    rows = [f"{name.format(2 + n)} {focal} 0 600 {-focal * baseline * n} 0 {focal} 170 0 0 0 1 0  " for n in (0, 1)]
    file.write_bytes("\r\n\r\n".join(["calib_time: 09-Jan-2012 13:57:47", *rows]).encode("utf-8-sig"))
    found = CalibrationFile(file).calibration(2, 3)
    assert (found.fx, found.cx, found.baseline) == pytest.approx((focal, 600, baseline))
