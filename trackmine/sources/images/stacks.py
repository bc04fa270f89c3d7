"""A recording that is one image file of many pages: a TIFF stack, a HEIC burst, or an animated AVIF, WebP or PNG."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from trackmine.files import Location
from trackmine.schemas.recordings import Checksums, Problem, Sequence
from trackmine.sources.digests import checksum, digest, sample_file
from trackmine.sources.images.decoding import Pages, as_rgb, in_8_bits, open_pages
from trackmine.sources.listing import stamp_of, stem
from trackmine.sources.pixel_range import SAMPLED_FRAMES, is_deep, robust_range, spread
from trackmine.sources.source import Frame, Unusable, changed

_SAMPLED_PIECES = 64


def count_pages(file: Location) -> int:
    with open_pages(file) as pages:
        return len(pages.numbers())


def describe_stack(file: Location, fps: float) -> Sequence:
    with open_pages(file) as pages:
        numbers = pages.numbers()
        first = pages.pixels(numbers[0])
        layout: dict[str, Any] = {"fps": fps}
        if is_deep(first):
            samples = _read(pages, spread(numbers, SAMPLED_FRAMES))
            layout["pixel_range"] = list(robust_range(each for each in samples if not isinstance(each, Problem)))
    return Sequence(
        name=stem(file.name),
        kind="stack",
        uri=file.uri,
        fingerprint=_identify(file, fps),
        camera="camera",
        duration=len(numbers) / fps,
        expected_frames=len(numbers),
        opening=(checksum(first.tobytes()),),
        layout=layout,
    )


class Stack:
    def __init__(self, sequence: Sequence) -> None:
        self._sequence, self._file = sequence, Location(sequence.uri)
        self._times = [number / sequence.layout["fps"] for number in range(sequence.expected_frames)]

    def frames(self, start: float, stop: float) -> Iterator[Frame | Problem]:
        for number, pixels in self._pages(self._between(start, stop)):
            yield pixels if isinstance(pixels, Problem) else self._frame(number, pixels)

    def fetch(self, locators: list[str]) -> Iterator[Frame]:
        if not self._file.exists() or self.identify() != self._sequence.fingerprint:
            raise changed(self._file)
        for number, pixels in self._pages(list(map(int, locators))):
            if isinstance(pixels, Problem):
                raise Unusable(self._file, pixels.cause)
            yield self._frame(number, pixels)

    def count(self, start: float, stop: float) -> int:
        return len(self._between(start, stop))

    def times(self) -> list[float]:
        return self._times

    def identify(self) -> str:
        return _identify(self._file, self._sequence.layout["fps"])

    def content(self, start: float, stop: float) -> str:
        return self._sequence.fingerprint

    def stamp(self, start: float, stop: float) -> str:
        return stamp_of(self._file)

    def checksums(self, start: float, stop: float) -> Checksums:
        """Of the decoded pixels, since a page's bytes cannot be had alone."""
        pages = self._pages(self._between(start, stop))
        frames = {self._times[n]: checksum(pixels.tobytes()) for n, pixels in pages if not isinstance(pixels, Problem)}
        return Checksums(frames=frames, rest="")

    def _between(self, start: float, stop: float) -> list[int]:
        return list(range(bisect_left(self._times, start), bisect_left(self._times, stop)))

    def _pages(self, frames: list[int]) -> Iterator[tuple[int, np.ndarray | Problem]]:
        if not self._file.exists():
            raise changed(self._file)
        with open_pages(self._file) as pages:
            numbers = pages.numbers()
            if len(numbers) < len(self._times):
                raise changed(self._file)
            yield from zip(frames, _read(pages, [numbers[frame] for frame in frames]), strict=True)

    def _frame(self, number: int, pixels: np.ndarray) -> Frame:
        picture = in_8_bits(pixels, self._sequence.layout.get("pixel_range"))
        height, width = picture.shape[:2]
        return Frame(number, self._times[number], width, height, str(number), partial(as_rgb, picture))


def _read(pages: Pages, numbers: list[int]) -> Iterator[np.ndarray | Problem]:
    for number in numbers:
        try:
            yield pages.pixels(number)
        except Unusable as fault:
            yield Problem(uri=fault.problem.uri, cause=f"its page {number + 1} {fault.problem.cause}")


def _identify(file: Location, fps: float) -> str:
    return digest(sample_file(file, _SAMPLED_PIECES), float(fps))
