"""KITTI's text files: calibration, timestamps and OXTS packets."""

from datetime import UTC, datetime

import numpy as np
from scipy.spatial.transform import Rotation

from trackmine.files import Location
from trackmine.schemas.recordings import Calibration
from trackmine.sources.listing import read_lines
from trackmine.sources.source import Unusable

FRAME_RATE = 10
_EARTH_RADIUS = 6378137.0  # metres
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
        return _rigid(np.column_stack([self.matrix((3, 3), "R"), self.matrix((3,), "T")]))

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
            lidar_to_reference = _rigid(self.matrix((3, 4), "Tr_velo_cam", "Tr_velo_to_cam"))
            imu_to_reference = lidar_to_reference @ _rigid(self.matrix((3, 4), "Tr_imu_velo", "Tr_imu_to_velo"))
        rotation = self.matrix((3, 3), "R_rect_00", "R_rect", "R0_rect")
        return np.linalg.pinv(_rigid(np.column_stack([rotation, self._offset(camera)])) @ imu_to_reference)

    def _offset(self, camera: int) -> np.ndarray:
        projection = self.projection(camera)
        return np.linalg.solve(np.triu(projection[:, :3]), projection[:, 3])


def _rigid(top: np.ndarray) -> np.ndarray:
    return np.vstack([top, [0, 0, 0, 1]])


def read_timestamps(file: Location, numbers: list[int]) -> tuple[list[float], datetime | None]:
    """Seconds from the first of these frames, and its time by the car's clock. Blank lines are interpolated."""
    lines = read_lines(file) if file.exists() else []
    if sum(map(bool, lines)) > numbers[-1]:
        lines = [line for line in lines if line]  # no frame lacks its time, so blank lines stand for none
    stamps: dict[int, datetime] = {}
    for number, line in enumerate(lines):
        if line:
            try:
                stamps[number] = datetime.fromisoformat(line).replace(tzinfo=UTC)
            except ValueError:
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
    return (times - times[0]).round(6).tolist(), start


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

    rotation = Rotation.from_euler("xyz", packet[3:]).as_matrix()
    return _rigid(np.column_stack([rotation, position(*packet[:3]) - position(*origin[:3])]))
