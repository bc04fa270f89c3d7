"""KITTI's text files: calibration, timestamps, poses and OXTS packets."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from trackmine.files import Location
from trackmine.schemas.recordings import Calibration
from trackmine.sources.listing import read_lines
from trackmine.sources.poses import from_euler, interpolate_poses, rigid
from trackmine.sources.source import Unusable

FRAME_RATE = 10
_EARTH_RADIUS = 6378137.0  # metres
_EPOCH = datetime.fromtimestamp(0, UTC)
_SECONDS = re.compile(r"[0-9]{1,10}(\.[0-9]*)?([eE][-+]?0*[0-9])?")
# KITTI-360 lists no pose while the car stands still. A longer gap over which it has moved is unknown.
_MAX_POSE_GAP, _STANDING = 10, 0.5  # frames, metres
_AGAIN = "download it again"


class CalibrationFile:
    """Lines of a name, with or without a colon, and numbers."""

    def __init__(self, file: Location) -> None:
        self.file = file
        rows = [line.replace(":", " ", 1).split() for line in read_lines(file)]
        self._rows = {row[0]: row[1:] for row in rows if row}

    def matrix(self, shape: tuple[int, ...], *names: str) -> np.ndarray:
        """Under the first of its names that the file has."""
        words = next((self._rows[name] for name in names if name in self._rows), [])
        try:
            return np.asarray_chkfinite([float(word) for word in words]).reshape(shape)
        except ValueError:
            raise Unusable(self.file, f"has no line {names[0]} of {np.prod(shape)} numbers; {_AGAIN}") from None

    def transform(self) -> np.ndarray:
        return rigid(self.matrix((3, 3), "R"), self.matrix((3,), "T"))

    def pose(self, *names: str) -> np.ndarray:
        top = self.matrix((3, 4), *names)
        return rigid(top[:, :3], top[:, 3])

    def projection(self, camera: int) -> np.ndarray:
        projection = self.matrix((3, 4), f"P_rect_0{camera}", f"P{camera}")
        if not (np.diag(projection) > 0).all():
            raise Unusable(self.file, f"camera {camera} has no positive focal length; {_AGAIN}")
        return projection

    def calibration(self, left: int, right: int | None) -> Calibration:
        (fx, _, cx, _), (_, fy, cy, _), _ = self.projection(left)
        baseline = None if right is None else float(self._offset(left)[0] - self._offset(right)[0])
        return Calibration(fx=fx, fy=fy, cx=cx, cy=cy, baseline=baseline)

    def camera_to_imu(self, camera: int, imu_to_reference: np.ndarray | None = None) -> np.ndarray:
        """From a rectified camera. The tracking benchmark keeps `imu_to_reference` in this same file."""
        if imu_to_reference is None:
            imu_to_reference = self.pose("Tr_velo_cam", "Tr_velo_to_cam") @ self.pose("Tr_imu_velo", "Tr_imu_to_velo")
        rotation = self.matrix((3, 3), "R_rect_00", "R_rect", "R0_rect")
        return np.linalg.pinv(rigid(rotation, self._offset(camera)) @ imu_to_reference)

    def camera_to_first(self, camera: int) -> np.ndarray:
        """From a rectified camera to rectified camera 0, whose poses the benchmarks give."""
        return rigid(np.eye(3), -self._offset(camera))

    def _offset(self, camera: int) -> np.ndarray:
        projection = self.projection(camera)
        return np.linalg.solve(np.triu(projection[:, :3]), projection[:, 3])


def read_timestamps(file: Location, numbers: list[int]) -> tuple[list[float], datetime | None]:
    """Seconds from the first of these frames, and its time by the car's clock. Blank lines are interpolated.

    The odometry benchmark's lines are seconds, and give no date.
    """
    lines = read_lines(file) if file.exists() else []
    if sum(map(bool, lines)) > numbers[-1]:
        lines = [line for line in lines if line]  # no frame lacks its time, so blank lines stand for none
    stamps: dict[int, datetime] = {}
    for number, line in enumerate(lines):
        if line:
            try:
                stamps[number] = _parse_time(line)
            except (ValueError, OverflowError):
                raise Unusable(file, f"{line[:40]!r} is not a time; {_AGAIN}") from None
    if not stamps:
        return [(number - numbers[0]) / FRAME_RATE for number in numbers], None
    known, origin = np.array(list(stamps)), next(iter(stamps.values()))
    seconds = np.array([(stamp - origin).total_seconds() for stamp in stamps.values()])
    if (late := np.flatnonzero(np.diff(seconds) <= 0)).size:
        raise Unusable(file, f"the time of frame {known[late[0] + 1]} is not after the one before it; {_AGAIN}")
    beyond = numbers - np.clip(numbers, known[0], known[-1])
    times = np.interp(numbers, known, seconds) + beyond / FRAME_RATE
    start = datetime.fromtimestamp(origin.timestamp() + times[0], UTC)
    return (times - times[0]).round(6).tolist(), None if _SECONDS.fullmatch(lines[known[0]]) else start


def _parse_time(line: str) -> datetime:
    if _SECONDS.fullmatch(line):
        return _EPOCH + timedelta(seconds=float(line))
    return datetime.fromisoformat(line).replace(tzinfo=UTC)


def read_pose_table(file: Location, numbers: list[int]) -> dict[int, np.ndarray]:
    """Read the poses of those frames that have one.

    A line is a 3×4 matrix (the odometry benchmark), or a frame's number and a 3×4 or 4×4 matrix (KITTI-360).
    """
    try:
        rows = np.asarray_chkfinite([[float(word) for word in line.split()] for line in read_lines(file) if line])
        frames, values = (rows[:, 0], rows[:, 1:]) if rows.shape[1] % 4 else (np.arange(len(rows)), rows)
        matrices = values.reshape(len(rows), -1, 4)[:, :3]
        poses = rigid(matrices[..., :3], matrices[..., 3])
        if (np.diff(frames) <= 0).any() or not np.allclose(np.linalg.det(poses), 1, atol=0.01):
            raise ValueError
    except (ValueError, IndexError):
        raise Unusable(file, f"is not a table of poses, one frame a line; {_AGAIN}") from None
    found = dict(zip(frames.astype(int).tolist(), poses, strict=True))
    if len(found) > 1 and (missing := [number for number in numbers if number not in found]):
        moved = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
        unknown = (np.diff(frames) > _MAX_POSE_GAP) & (moved > _STANDING)
        between = interpolate_poses(frames, poses, unknown, np.array(missing))
        found |= {number: pose for number, pose in zip(missing, between, strict=True) if np.isfinite(pose).all()}
    return found


def parse_oxts(line: str, file: Location) -> np.ndarray:
    """Latitude and longitude in degrees, altitude in metres, and roll, pitch and yaw in radians."""
    try:
        packet = np.asarray_chkfinite([float(word) for word in line.split()[:6]]).reshape(6)
        if abs(packet[0]) < 90:
            return packet
    except ValueError:
        pass
    raise Unusable(file, f"{line[:40]!r} is not an OXTS packet; {_AGAIN}")


def imu_pose(packet: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """To a world of east, north and up around the packet `origin`, by the Mercator projection of KITTI's devkit."""
    radius = _EARTH_RADIUS * np.cos(np.radians(origin[0]))

    def position(latitude: float, longitude: float, altitude: float) -> np.ndarray:
        north = np.log(np.tan(np.radians(90 + latitude) / 2))
        return np.array([radius * np.radians(longitude), radius * north, altitude])

    return rigid(from_euler(packet[3:]), position(*packet[:3]) - position(*origin[:3]))
