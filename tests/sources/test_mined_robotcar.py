"""RobotCar's layout, mined with the real models."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import trackmine
from tests.recordings import write_robotcar
from tests.sources.reading import frames_of, only, pixels
from trackmine.geometry import boxes

FRAMES = 8
CORNERS = ("x1", "y1", "x2", "y2")


def mined(where, out):
    """Each observation, with its track's label."""
    trackmine.mine([str(where)], out=out)
    labels = {track["track_id"]: track["label"] for track in pq.read_table(out / "tracks").to_pylist()}
    return [row | {"label": labels[row["track_id"]]} for row in pq.read_table(out / "observations").to_pylist()]


def iou(first, second):
    a, b = (np.array([row[name] for name in CORNERS]) for row in (first, second))
    return boxes.iou(a, b)


@pytest.fixture
def drive(data, tmp_path):
    """The start of a real drive."""

    def later(folder, names):
        return sorted(names)[FRAMES:] if folder.endswith("/data") else [name for name in names if "0001_sync" in name]

    day = shutil.copytree(data / "kitti-raw/2011_09_26", tmp_path / "2011_09_26", ignore=later)
    return day / "2011_09_26_drive_0005_sync"


def test_a_kitti_drive_in_robotcars_layout_gives_the_same_objects_in_the_same_places(drive, tmp_path):
    sequence = only(drive)
    frames, camera = frames_of(sequence), sequence.calibration
    rights = [np.asarray(Image.open(file)) for file in sorted(drive.glob("image_03/data/*"))]
    traversal = write_robotcar(
        tmp_path / "robotcar",
        {"stereo/left": [pixels(frame) for frame in frames], "stereo/right": rights},
        [frame.time for frame in frames],
        (camera.fx, camera.fy, camera.cx, camera.cy),
        camera.baseline,
        [frame.pose for frame in frames],
    )
    original, rewritten = mined(drive, tmp_path / "original"), mined(traversal, tmp_path / "rewritten")

    def twin(row):
        best = max((other for other in rewritten if other["frame"] == row["frame"]), key=lambda other: iou(row, other))
        return best if iou(row, best) >= 0.5 else None

    pairs = [(row, twin(row)) for row in original]
    known = [other is not None for row, other in pairs if row["label"]]
    placed = np.array(
        [[[r[axis] for axis in "xyz"] for r in pair] for pair in pairs if all(r and r["z"] for r in pair)]
    )
    errors = np.linalg.norm(placed[:, 0] - placed[:, 1], axis=1) / np.linalg.norm(placed[:, 0], axis=1)
    assert len(known) >= 2 * FRAMES and np.mean(known) >= 0.8
    assert len(errors) >= 2 * FRAMES and np.median(errors) < 0.03


def test_the_real_frames_give_cars_and_no_track_on_the_bonnet(data, tmp_path):
    rows = mined(data / "robotcar", tmp_path / "run")
    assert len({row["frame"] for row in rows if row["label"] == "car"}) == 6
    assert all((row["y1"] + row["y2"]) / 2 < 800 for row in rows)
    assert all(row["z"] is None for row in rows)
