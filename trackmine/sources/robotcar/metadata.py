"""RobotCar's files: timestamps, camera models, distortion tables and odometry."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from trackmine.files import Location
from trackmine.sources.listing import read_lines
from trackmine.sources.poses import from_euler, interpolate_poses, rigid
from trackmine.sources.source import Size, Unusable

_AGAIN = "download it again"
_VO_COLUMNS = ("source_timestamp", "destination_timestamp", "x", "y", "z", "roll", "pitch", "yaw")
_INS_COLUMNS = ("timestamp", "northing", "easting", "down", "roll", "pitch", "yaw")
_MAX_INS_GAP = 1_000_000  # microseconds between rows, past which the motion between them is unknown


class CameraModel(NamedTuple):
    fx: float
    fy: float
    cx: float
    cy: float
    image_to_camera: np.ndarray
    """(4, 4) from x right, y down, z forward to the camera body's x forward, y right, z down."""


def read_timestamps(file: Location) -> list[int]:
    """Microseconds since 1970, of every frame that was recorded, downloaded or not."""
    words = [line.split()[0] for line in read_lines(file) if line]
    if bad := next((word for word in words if not word.isdecimal()), None):
        raise Unusable(file, f"{bad[:40]!r} is not a timestamp; {_AGAIN}")
    return [int(word[:20]) for word in words]


def read_numbers(file: Location, count: int) -> np.ndarray:
    try:
        return np.asarray_chkfinite([float(word) for line in read_lines(file) for word in line.split()]).reshape(count)
    except ValueError:
        raise Unusable(file, f"does not hold {count} numbers; {_AGAIN}") from None


def read_model(file: Location) -> CameraModel:
    numbers = read_numbers(file, 20)
    fx, fy, cx, cy = numbers[:4].tolist()
    if min(fx, fy) <= 0:
        raise Unusable(file, f"has no positive focal length; {_AGAIN}")
    return CameraModel(fx, fy, cx, cy, numbers[4:].reshape(4, 4))


def read_table(file: Location, size: Size) -> np.ndarray:
    """(2, height, width): for each undistorted pixel, its x and y in the raw frame."""
    width, height = size
    if not file.exists() or file.filesystem.size(file.path) != 2 * width * height * 8:
        raise Unusable(file, f"is not a distortion table for frames of {width}×{height}; {_AGAIN}")
    return np.frombuffer(file.read_bytes(), "<f8").reshape(2, height, width).astype(np.float32)


def transforms(xyzrpy: np.ndarray) -> np.ndarray:
    """(n, 6) to (n, 4, 4), with R = Rz·Ry·Rx."""
    return rigid(from_euler(xyzrpy[:, 3:]), xyzrpy[:, :3])


def read_poses(file: Location, stamps: list[int]) -> np.ndarray:
    """(n, 4, 4) from the vehicle (vo.csv) or the INS (ins.csv) to one world. NaN where the file does not know."""
    if file.name == "vo.csv":
        rows = _read_columns(file, _VO_COLUMNS)
        # A row moves the vehicle from its destination time to its later source time.
        times = np.append(rows[0, 1], rows[:, 0])
        poses = np.array(list(accumulate(transforms(rows[:, 2:]), np.matmul, initial=np.eye(4))))
        unknown = rows[:, 1] > times[:-1]
    else:
        rows = _read_columns(file, _INS_COLUMNS)
        rows[:, 1:4] -= rows[0, 1:4].copy()
        times, poses = rows[:, 0], transforms(rows[:, 1:])
        unknown = np.diff(times) > _MAX_INS_GAP
    if len(times) < 2 or times[0] >= times[1]:
        raise Unusable(file, f"has no two rows in the order of time; {_AGAIN}")
    return interpolate_poses(times, poses, unknown, np.array(stamps))


def _read_columns(file: Location, names: tuple[str, ...]) -> np.ndarray:
    """The finite rows, in the order of their first column, which is a time."""
    lines = [line for line in read_lines(file) if line]
    header = [name.strip() for name in lines[0].lower().split(",")] if lines else []
    if len(lines) < 2 or not set(names) <= set(header):
        raise Unusable(file, f"has no rows under the columns {','.join(names)}; {_AGAIN}")
    try:
        rows = np.loadtxt(lines[1:], delimiter=",", usecols=[header.index(n) for n in names], ndmin=2, comments=None)
    except ValueError as error:
        raise Unusable(file, f"cannot be read ({error}); {_AGAIN}") from None
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        raise Unusable(file, f"has no row of numbers; {_AGAIN}")
    return rows[np.unique(rows[:, 0], return_index=True)[1]]
