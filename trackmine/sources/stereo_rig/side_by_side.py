"""The user's own stereo rig: two recordings read side by side."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

import cv2
import numpy as np

from trackmine.files import Location
from trackmine.schemas.recordings import Calibration, Checksums, Lens, Problem, Sequence
from trackmine.sources.digests import digest
from trackmine.sources.images.decoding import as_grey
from trackmine.sources.source import Frame, Size, Source
from trackmine.sources.stereo_rig.calibration import scaled_camera


class StereoPair:
    """The left camera's frames as they are stored, each with the right frame that is within half a frame of it."""

    def __init__(self, sequence: Sequence, left: Source, right: Source) -> None:
        assert sequence.calibration and sequence.partner
        self._left, self._right, self._calibration = left, right, sequence.calibration
        lens = sequence.layout["right_lens"]
        self._lens, self._where = Lens(**lens) if lens else None, Location(sequence.partner.uri)
        self._slack = sequence.partner.duration / sequence.partner.expected_frames / 2

    def frames(self, start: float, stop: float) -> Iterator[Frame | Problem]:
        rights = self._right.frames(start - self._slack, stop + self._slack)
        right: Frame | Problem | None = None
        for left in self._left.frames(start, stop):
            if isinstance(left, Problem):
                yield left
                continue
            while not (isinstance(right, Frame) and right.time >= left.time - self._slack):
                right = next(rights, None)
                if right is None:
                    break
                if isinstance(right, Problem):
                    yield right
            if not isinstance(right, Frame) or right.time >= left.time + self._slack:
                yield left
            elif (right.width, right.height) != (left.width, left.height):
                yield Problem(uri=self._where.uri, cause=f"its frame {right.locator} differs in size from the left")
                yield left
            else:
                yield replace(left, read_pair=partial(self._rectify, left, right))

    def fetch(self, locators: list[str]) -> Iterator[Frame]:
        """Without their partners."""
        return self._left.fetch(locators)

    def count(self, start: float, stop: float) -> int:
        return self._left.count(start, stop)

    def times(self) -> list[float]:
        return self._left.times()

    def identify(self) -> str:
        return digest(self._left.identify(), self._right.identify())

    def stamp(self, start: float, stop: float) -> str:
        return digest(self._left.stamp(start, stop), self._right.stamp(start - self._slack, stop + self._slack))

    def checksums(self, start: float, stop: float) -> Checksums:
        left, right = self._left.checksums(start, stop), self._right.checksums(start - self._slack, stop + self._slack)
        lens = self._lens and self._lens.model_dump_json()
        return Checksums(frames=left.frames, rest=digest(left.rest, right.frames, right.rest, lens))

    def content(self, start: float, stop: float) -> str:
        right = self._right.content(start - self._slack, stop + self._slack)
        return digest(self._left.content(start, stop), right, self._lens and self._lens.model_dump_json())

    def _rectify(self, left: Frame, right: Frame, size: Size) -> tuple[np.ndarray, np.ndarray]:
        def rectified(frame: Frame, lens: Lens | None) -> np.ndarray:
            if lens is None:
                return as_grey(frame.read((frame.width, frame.height)), size)
            grey = cv2.cvtColor(frame.read(size), cv2.COLOR_RGB2GRAY)
            return cv2.remap(grey, *_maps(lens, self._calibration, (left.width, left.height), size), cv2.INTER_LINEAR)

        return rectified(left, self._calibration.lens), rectified(right, self._lens)


@lru_cache(maxsize=4)
def _maps(lens: Lens, camera: Calibration, full: Size, size: Size) -> tuple[np.ndarray, np.ndarray]:
    scale = np.divide(size, full)
    rectified = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    return cv2.initUndistortRectifyMap(
        scaled_camera(np.reshape(lens.matrix, (3, 3)), scale),
        np.array(lens.distortion),
        np.reshape(lens.rotation, (3, 3)),
        scaled_camera(rectified, scale),
        size,
        cv2.CV_16SC2,
    )
