"""Stereo pairs in bags."""

import shutil
from datetime import UTC, datetime

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import trackmine
from tests.sources.bag_writers import camera_info, image, images, write_mcap, write_ros1
from tests.sources.reading import difference, find, frames_of, only
from trackmine.files import Location
from trackmine.sources.kitti.text_files import CalibrationFile

SIZE = (240, 180)
MATRIX = np.array([[200, 0, 120], [0, 200, 90], [0, 0, 1.0]])
DISTORTION = np.array([-0.2, 0.05, 0, 0, 0])
TURNS = [cv2.Rodrigues(np.array([tilt, 0.01, 0.0]))[0] for tilt in (0.015, -0.015)]
SCENE = cv2.GaussianBlur(
    np.random.default_rng(0).integers(0, 2, (45, 64), np.uint8).repeat(4, 0).repeat(4, 1) * 255, (0, 0), 1
)
PAIR = [SCENE[:, :240], SCENE[:, 8:248]]


def projection(x):
    return np.column_stack([MATRIX, [-200 * x, 0, 0]])


def as_the_lens_sees(picture, turn):
    grid = np.mgrid[: SIZE[1], : SIZE[0]][::-1].reshape(2, -1).T.astype(np.float32)
    places = cv2.undistortPoints(grid[:, None], MATRIX, DISTORTION, R=turn, P=MATRIX).reshape(*SIZE[::-1], 2)
    return cv2.remap(picture, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def camera(space, pictures, x, name="image_raw", **lens):
    return [
        *images(f"{space}/{name}", pictures, encoding="mono8"),
        camera_info(f"{space}/camera_info", SIZE, projection(x), **lens),
    ]


@pytest.mark.parametrize("is_raw", [True, False])
def test_a_pair_is_rectified_by_its_camera_info_unless_it_already_is(tmp_path, is_raw):
    messages = []
    for side, picture, turn, x in zip(("left", "right"), PAIR, TURNS, (0, 0.12), strict=True):
        shown = as_the_lens_sees(picture, turn) if is_raw else picture
        messages += camera(f"/stereo/{side}", [shown] * 3, x, distortion=DISTORTION, rotation=turn)
    sequence = only(write_ros1(tmp_path / "a.bag", messages))
    assert (sequence.camera, sequence.calibration.baseline) == ("/stereo/left/image_raw", 0.12)
    for found, expected in zip(frames_of(sequence)[2].read_pair(SIZE), PAIR, strict=True):
        assert difference(found[20:-20, 20:-20], expected[20:-20, 20:-20]) < 8


def test_frames_are_paired_by_stamp_and_cameras_by_name(tmp_path):
    numbered = [np.full(SIZE[::-1], 10 * n, np.uint8) for n in range(6)]
    places = {"gray_left": 0, "gray_right": 0.54, "color_left": -0.06, "color_right": 0.47}
    messages = [
        each for name, x in places.items() for each in camera(f"/{name}", numbered, x)[name.endswith("right") :]
    ]
    colour, grey = find(bag := write_mcap(tmp_path / "a.mcap", messages))[0]
    assert (colour.calibration.baseline, grey.calibration.baseline) == (0.53, 0.54)
    pairs = [frame.read_pair and [side[0, 0] for side in frame.read_pair(SIZE)] for frame in frames_of(colour)]
    assert pairs == [None, *([10 * n] * 2 for n in range(1, 6))]
    assert only(bag, topic="/color_left/*") == colour.model_validate_json(colour.model_dump_json())
    assert only(bag, topic="/color_right/*").calibration is None


@pytest.mark.parametrize(
    ("x", "lens", "cause"),
    [
        (0, {}, "no CameraInfo states the baseline"),
        (0.1, {"model": "equidistant", "distortion": (0.1,) * 4}, "equidistant"),
    ],
)
def test_a_pair_that_cannot_give_3d_is_two_sequences_and_says_why(tmp_path, x, lens, cause):
    messages = camera("/left", [PAIR[0]], 0, **lens) + camera("/right", [np.roll(PAIR[1], 5, 0)], x, **lens)
    left, right = find(write_mcap(tmp_path / "a.mcap", messages))[0]
    assert left.calibration is right.calibration is None and cause in left.notes[0]


def kitti_as_bag(data, folder, count):
    """The first frames of a drive without its odometry, and the same as a bag, as kitti2bag writes one."""
    day = data / "kitti-raw/2011_09_26"
    source, drive = day / "2011_09_26_drive_0005_sync", folder / "2011_09_26_drive_0005_sync"
    times = (source / "image_02/timestamps.txt").read_text().splitlines()
    stamps = [
        int(datetime.fromisoformat(t[:19]).replace(tzinfo=UTC).timestamp()) * 10**9 + int(t[20:26]) * 1000
        for t in times
    ]
    cameras, messages = CalibrationFile(Location.of(day / "calib_cam_to_cam.txt")), []
    for number, space in ((2, "/kitti/camera_color_left"), (3, "/kitti/camera_color_right")):
        (frames := drive / f"image_0{number}/data").mkdir(parents=True)
        shutil.copy(source / f"image_0{number}/timestamps.txt", frames.parent)
        for file, time in zip(sorted(source.glob(f"image_0{number}/data/*"))[:count], stamps, strict=False):
            picture = np.asarray(Image.open(shutil.copy(file, frames)))
            messages.append(image(f"{space}/image_raw", time, picture[..., ::-1], "bgr8"))
        lens = [
            cameras.matrix(shape, f"{name}_0{number}")
            for name, shape in (("K", (3, 3)), ("D", (5,)), ("R_rect", (3, 3)))
        ]
        messages.append(camera_info(f"{space}/camera_info", picture.shape[:2], cameras.projection(number), *lens))
    shutil.copy(day / "calib_cam_to_cam.txt", drive)
    return drive, write_ros1(folder / "drive.bag", messages, chunk=1 << 20), stamps[:count]


def test_a_kitti_drive_written_as_a_bag_gives_the_same_tracks_and_positions(data, tmp_path):
    drive, bag, stamps = kitti_as_bag(data, tmp_path, 3)
    runs = [trackmine.mine(each, tmp_path / f"run-{each.stem}", preset="fast", workers=1).run for each in (drive, bag)]
    sql = """
        SELECT frame, x1, y1, x2, y2, x, y, z, label FROM observations JOIN tracks USING (track_id) ORDER BY ALL
    """
    original, from_bag = (run.query(sql).to_pandas() for run in runs)
    assert original["z"].notna().sum() > 20
    pd.testing.assert_frame_equal(from_bag, original, atol=1e-3)
    assert runs[1].query("SELECT stamp FROM frames ORDER BY frame")["stamp"].to_pylist() == stamps
