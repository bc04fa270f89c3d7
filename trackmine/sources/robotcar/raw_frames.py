"""RobotCar's raw frames, demosaiced and undistorted, with their poses and the car's bonnet."""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import cv2
import numpy as np

from trackmine.files import Location
from trackmine.sources.digests import sample_file
from trackmine.sources.images.decoding import read_picture
from trackmine.sources.images.stills import Still, Stills
from trackmine.sources.listing import IMAGE_SUFFIXES, Entry, list_folder, stem, suffix
from trackmine.sources.robotcar.metadata import read_poses, read_table, read_timestamps
from trackmine.sources.source import Size, Unusable

_STEREO_SIZE = (1280, 960)
_BONNET_TOP = 792  # the headlamps reach row 803 of the centre camera's raw frames
_HOOD_WIDTH = 32  # columns of the lens hood at each side, which undistortion crops away


@dataclass(kw_only=True)
class RobotCarFrames(Stills):
    layout: dict[str, Any]
    stamps: list[int]
    _tables: dict[tuple[str, Size], np.ndarray] = field(default_factory=dict)

    def develop(self, file: Location, is_right: bool) -> np.ndarray:
        picture = read_picture(file)
        if picture.ndim == 2:
            # OpenCV names a pattern by its second row: these are GBRG and RGGB.
            picture = cv2.cvtColor(picture, cv2.COLOR_BayerGR2RGB if self._is_stereo else cv2.COLOR_BayerBG2RGB)
        if "tables" not in self.layout:
            return picture
        key = (self.layout["tables"][is_right], (picture.shape[1], picture.shape[0]))
        if key not in self._tables:
            self._tables[key] = read_table(Location(key[0]), key[1])
        return cv2.remap(picture, *self._tables[key], cv2.INTER_LINEAR)

    def pose(self, still: Still) -> np.ndarray | None:
        if isinstance(self._poses, Unusable):
            raise self._poses
        return self._poses.get(still.number)

    def ignore(self, size: Size) -> np.ndarray | None:
        return _bonnet(hood="tables" not in self.layout) if self._is_stereo and size == _STEREO_SIZE else None

    def shaping(self, stills: list[Still]) -> object:
        return self._shaping

    @cached_property
    def _shaping(self) -> object:
        files = [*self.layout.get("tables", []), self.layout.get("odometry")]
        return [sample_file(Location(uri), pieces=256) for uri in files if uri], self.layout.get("mount")

    @property
    def _is_stereo(self) -> bool:
        return self.layout["cameras"][0].startswith("stereo/")

    @cached_property
    def _poses(self) -> dict[int, np.ndarray] | Unusable:
        if "odometry" not in self.layout:
            return {}
        try:
            poses = read_poses(Location(self.layout["odometry"]), self.stamps)
        except Unusable as fault:
            return fault
        poses = poses @ np.reshape(self.layout["mount"], (4, 4))
        return {self.stills[index].number: poses[index] for index in np.flatnonzero(np.isfinite(poses[:, 0, 0]))}


def list_frames(traversal: Location, layout: dict[str, Any], fingerprint: str = "") -> RobotCarFrames:
    """The downloaded frames, numbered by their lines in the timestamp file, or in order if there is none."""
    cameras = layout["cameras"]
    left, right = traversal / cameras[0], traversal / cameras[1] if len(cameras) > 1 else None
    lefts, rights = stamped_files(left), stamped_files(right) if right else {}
    stamps = sorted(lefts)
    file = traversal / f"{cameras[0].partition('/')[0]}.timestamps"
    lines = {stamp: line for line, stamp in enumerate(read_timestamps(file) if file.exists() else stamps)}
    if stray := next((stamp for stamp in stamps if stamp not in lines), None):
        raise Unusable(file, f"has no line for the frame {lefts[stray].name}; download it again")
    if (numbers := [lines[stamp] for stamp in stamps]) != sorted(numbers):
        raise Unusable(file, "is not in the order of time; download it again")
    stills = [Still(lines[stamp], (stamp - stamps[0]) / 1e6, lefts[stamp], rights.get(stamp)) for stamp in stamps]
    return RobotCarFrames(left, right, stills, fingerprint, layout=layout, stamps=stamps)


def stamped_files(folder: Location) -> dict[int, Entry]:
    images = sorted(entry for entry in list_folder(folder) if suffix(entry.name) in IMAGE_SUFFIXES)
    return {int(stem(entry.name)): entry for entry in images if re.fullmatch("[0-9]{1,17}", stem(entry.name))}


@cache
def _bonnet(hood: bool) -> np.ndarray:
    mask = np.zeros(_STEREO_SIZE[::-1], bool)
    mask[_BONNET_TOP:] = True
    mask[:, :_HOOD_WIDTH] |= hood
    mask[:, -_HOOD_WIDTH:] |= hood
    return mask[::4, ::4].copy()
