"""The odometry benchmark and KITTI-360, laid out and checked as their devkits define them."""

import shutil
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.recordings import panning, rigid, write_images
from tests.sources.reading import digests, find, frames_of, only, through_spans
from trackmine.errors import TrackmineError
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.discover import count_passed_over, survey_inputs

DRIVE = "2013_05_28_drive_0003_sync"
POINT = np.array([3, -1, 40, 1.0])  # in the world


def line(*parts):
    return (
        " ".join(
            f"{value:.9e}" if isinstance(value, float) else str(value)
            for part in parts
            for value in np.ravel(part).tolist()
        )
        + "\n"
    )


def projection(x):
    return np.array([[100, 0, 48, -100 * x], [0, 100, 32, 0], [0, 0, 1, 0.0]])


def write(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(lines))


@pytest.fixture
def odometry(tmp_path):
    sequence = tmp_path / "data_odometry_color/dataset/sequences/04"
    for camera in range(4):
        write_images(sequence / f"image_{camera}", panning(5, seed=camera), "{:06d}.png")
    (sequence / "image_2/000000.png").unlink()
    write(sequence / "calib.txt", (line(f"P{n}:", projection(x)) for n, x in enumerate((0, 0.54, -0.06, 0.47))))
    write(sequence / "times.txt", (line(0.1036 * n) for n in range(5)))
    write(tmp_path / "data_odometry_poses/dataset/poses/04.txt", (line(rigid(z=n, pitch=n / 9)[:3]) for n in range(5)))
    return sequence


def test_odometry_is_one_stereo_sequence_whose_poses_project_as_the_devkit_says(odometry, tmp_path):
    sequence = only(tmp_path)
    assert sequence == only(odometry) == only(odometry / "image_2")
    assert (sequence.name, sequence.calibration.baseline, sequence.start_time) == ("04", pytest.approx(0.53), None)
    frames = frames_of(sequence)
    assert [(frame.number, frame.time) for frame in frames] == [
        (n, pytest.approx(0.1036 * (n - 1))) for n in range(1, 5)
    ]
    for frame in frames:
        expected = projection(-0.06) @ np.linalg.inv(rigid(z=frame.number, pitch=frame.number / 9)) @ POINT
        assert frame.read_pair and projection(0) @ np.linalg.inv(frame.pose) @ POINT == pytest.approx(expected)
    assert only(odometry / "image_0").calibration.baseline == pytest.approx(0.54)


def test_a_bad_table_of_poses_is_named_and_its_frames_kept(odometry, tmp_path):
    before = digests(only(odometry))
    (tmp_path / "data_odometry_poses/dataset/poses/04.txt").write_text("1 0 0\n")
    frames, [problem] = through_spans(only(odometry), 1)
    assert len(frames) == 4 and "is not a table of poses" in problem.cause and digests(only(odometry)) != before


def test_the_object_benchmark_is_not_odometry(tmp_path):
    write_images(tmp_path / "training/image_2", panning(2), "{:06d}.png")
    write(tmp_path / "training/calib/000000.txt", [line("P2:", projection(0))])
    assert only(tmp_path).kind == "images"


@pytest.mark.parametrize("table", ["poses.txt", "cam0_to_world.txt"])
def test_kitti_360_is_one_stereo_sequence_with_the_devkits_poses(tmp_path, table):
    drive, numbers = tmp_path / "data_2d_raw" / DRIVE, [250, 251, 252, 253, 270, 280]
    folders = [drive / "image_00/data_rect", drive / "image_01/data_rect", drive / "image_02/data_rgb"]
    folders += [
        tmp_path / "data_2d_semantics/train" / DRIVE / "image_00" / name for name in ("semantic_rgb", "instance")
    ]
    for seed, folder in enumerate(folders):
        for number, picture in zip(numbers, panning(6, seed=seed), strict=True):
            write_images(folder, [picture], f"{number:010d}.png")
    write(drive / "image_00/timestamps.txt", (f"2013-05-28 10:00:{n / 10:012.9f}\n" for n in range(300)))
    to_imu, rectifying = rigid(1.6, 0.3, 0.1, 1.5, 0.03, 1.6), rigid(roll=0.01, yaw=-0.007)
    write(tmp_path / "calibration/calib_cam_to_pose.txt", [line("image_00:", to_imu[:3])])
    projections = [line(f"P_rect_0{n}:", projection(0.6 * n)) for n in (0, 1)]
    write(tmp_path / "calibration/perspective.txt", [*projections, line("R_rect_00:", rectifying[:3, :3])])
    imu = {number: rigid(1000 + number, 3700, 115, yaw=0.4) for number in [*numbers, 249]}
    camera = {number: pose @ to_imu @ np.linalg.inv(rectifying) for number, pose in imu.items()}
    rows = [line(n, imu[n][:3] if table == "poses.txt" else camera[n]) for n in (249, 250, 251, 253, 280)]
    write(tmp_path / "data_poses" / DRIVE / table, rows)

    survey = survey_inputs([str(tmp_path)], SourceSettings())
    [sequence] = survey.sequences
    assert (sequence.name, sequence.calibration.baseline) == (DRIVE, pytest.approx(0.6))
    assert sequence.start_time == datetime(2013, 5, 28, 8, 0, 25, tzinfo=UTC)
    assert "12 label maps, 6 fisheye frames" in count_passed_over(survey.passed_over)
    frames = frames_of(sequence)
    assert [frame.number for frame in frames if frame.read_pair] == numbers
    assert [frame.number for frame in frames if frame.pose is None] == [270]
    assert all(frame.pose == pytest.approx(camera[frame.number], abs=1e-5) for frame in frames if frame.number != 270)
    assert only(drive / "image_02/data_rgb").expected_frames == 6
    shutil.rmtree(tmp_path / "calibration")
    assert "perspective.txt" in only(drive).notes[0]


def test_depth_maps_are_named_as_not_footage(tmp_path):
    maps = [picture[..., 0].astype(np.uint16) * 99 for picture in panning(3)]
    write_images(tmp_path / "train/2011_09_26_drive_0001_sync/proj_depth/groundtruth/image_02", maps, "{:010d}.png")
    with pytest.raises(TrackmineError, match="not footage: 3 depth maps"):
        find(tmp_path)
