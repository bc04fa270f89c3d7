"""A recording that is one image file a frame."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from trackmine.files import Location
from trackmine.schemas.recordings import Checksums, Problem
from trackmine.sources.digests import checksum_files, digest, sample_file
from trackmine.sources.images.decoding import as_grey, as_rgb, read_picture
from trackmine.sources.listing import Entry, suffix
from trackmine.sources.pixel_range import PixelRange
from trackmine.sources.source import Frame, Size, Unusable, changed

_SAMPLED_FRAMES = 5  # of a whole recording; the size of a compressed file stands for the content of the others
_UNCOMPRESSED = ("bmp", "tif", "tiff", "ppm", "pgm")


class Still(NamedTuple):
    number: int
    time: float
    left: Entry
    right: Entry | None = None


@dataclass
class Stills:
    """The frames in a folder, and their stereo partners in another. Data sets add odometry and raw pixels."""

    left: Location
    right: Location | None
    stills: list[Still]
    fingerprint: str = ""
    """What the recording's fingerprint was when it was found."""
    pixel_range: PixelRange | None = None

    def develop(self, file: Location, is_right: bool) -> np.ndarray:
        return read_picture(file, self.pixel_range)

    def pose(self, still: Still) -> np.ndarray | None:
        return None

    def ignore(self, size: Size) -> np.ndarray | None:
        return None

    def shaping(self, stills: list[Still]) -> object:
        """A plain value that changes with whatever else shapes these frames, such as odometry."""
        return None

    def frames(self, start: float, stop: float) -> Iterator[Frame | Problem]:
        if not self.stills:
            raise changed(self.left)
        named: set[Problem] = set()
        for still in self._between(start, stop):
            for item in self._read(still):
                if isinstance(item, Frame):
                    yield item
                elif item not in named:
                    named.add(item)
                    yield item

    def fetch(self, locators: list[str]) -> Iterator[Frame]:
        if self.identify() != self.fingerprint:
            raise changed(self.left)
        by_locator = {self.locator(still): still for still in self.stills}
        for locator in locators:
            if locator not in by_locator:
                raise Unusable(self.left, f"has no frame {locator!r}")
            last = list(self._read(by_locator[locator], stereo=False))[-1]
            if isinstance(last, Problem):
                raise Unusable(Location(last.uri), last.cause)
            yield last

    def count(self, start: float, stop: float) -> int:
        return len(self._between(start, stop))

    def content(self, start: float, stop: float) -> str:
        stills = self._between(start, stop)
        return digest(self._sample(stills, 1), self.shaping(stills))

    def stamp(self, start: float, stop: float) -> str:
        return digest([(still.left.stamp, still.right and still.right.stamp) for still in self._between(start, stop)])

    def checksums(self, start: float, stop: float) -> Checksums:
        stills = self._between(start, stop)
        lefts = checksum_files([self.left / still.left.name for still in stills])
        rights = checksum_files([self.right / still.right.name for still in stills if self.right and still.right])
        names = [(still.number, self.locator(still), bool(still.right)) for still in stills]
        frames = {still.time: checksum for still, checksum in zip(stills, lefts, strict=True)}
        return Checksums(frames=frames, rest=digest(names, rights, self.shaping(stills)))

    def times(self) -> list[float]:
        return self._times

    def opening(self) -> tuple[str, ...]:
        """For `Sequence.opening`. There are two, since the first frame may be the one that changed."""
        return tuple(filter(None, (_sample_frame(self.left / still.left.name) for still in self.stills[:2])))

    def identify(self) -> str:
        return self._sample(self.stills, _SAMPLED_FRAMES)

    def locator(self, still: Still) -> str:
        return still.left.name

    @cached_property
    def _times(self) -> list[float]:
        return [still.time for still in self.stills]

    def _between(self, start: float, stop: float) -> list[Still]:
        return self.stills[bisect_left(self._times, start) : bisect_left(self._times, stop)]

    def _sample(self, stills: list[Still], count: int) -> str:
        """A digest of every file's name and size, and of the bytes of a few."""
        if stills and suffix(stills[0].left.name) in _UNCOMPRESSED:
            count = len(stills)
        chosen = sorted({(2 * index + 1) * len(stills) // (2 * count) for index in range(count)}) if stills else []
        return digest(
            [(s.number, self.locator(s), s.left.size, s.right and s.right.size) for s in stills],
            np.array([still.time for still in stills]).tobytes(),
            [_sample_frame(self.left / stills[index].left.name) for index in chosen],
        )

    def _read(self, still: Still, stereo: bool = True) -> Iterator[Frame | Problem]:
        """The frame comes last. It is still usable without its partner or its pose."""
        try:
            left = self.develop(self.left / still.left.name, is_right=False)
        except Unusable as fault:
            yield fault.problem
            return
        read_pair = pose = None
        try:
            read_pair = self._pair(still, left) if stereo else None
        except Unusable as fault:
            yield fault.problem
        try:
            pose = self.pose(still)
        except Unusable as fault:
            yield fault.problem
        height, width = left.shape[:2]
        read, ignore = partial(as_rgb, left), self.ignore((width, height))
        facts = still.number, still.time, width, height, self.locator(still)
        yield Frame(*facts, read, read_pair, pose, ignore=ignore, file=still.left.name)

    def _pair(self, still: Still, left: np.ndarray) -> partial[tuple[np.ndarray, np.ndarray]] | None:
        if not (self.right and still.right):
            return None
        right = self.develop(self.right / still.right.name, is_right=True)
        if right.shape[:2] != left.shape[:2]:
            raise Unusable(self.right / still.right.name, "differs in size from its left frame")
        return partial(_grey_pair, left, right)


def _grey_pair(left: np.ndarray, right: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    return as_grey(left, size), as_grey(right, size)


def _sample_frame(file: Location) -> str | None:
    try:
        return sample_file(file, pieces=3)
    except OSError:
        return None  # reading the frame will name the cause
