"""The chapters of a recording as one run of frames."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby
from typing import NamedTuple

from trackmine.schemas.recordings import Checksums, Problem, Sequence
from trackmine.sources.digests import digest
from trackmine.sources.joining import chapters_of
from trackmine.sources.source import Frame, Source
from trackmine.sources.video.chapters import identify_chapters
from trackmine.sources.video.reader import Video

_LAST = 1e-3  # seconds at a chapter's end, into which frames are pressed that its header did not count
_MARGIN = 1e-5  # seconds, for the rounding of times


def open_recording(sequence: Sequence) -> Source:
    """Open a video of one file or of several."""
    return Chapters(sequence) if "chapters" in sequence.layout else Video(sequence)


class _Chapter(NamedTuple):
    place: int
    video: Video
    start: float
    duration: float

    def joined_time(self, time: float) -> float:
        excess = max(0, time - self.duration + _LAST)
        return round(self.start + time - excess + _LAST * excess / (1 + excess), 9)

    def own_range(self, start: float, stop: float) -> tuple[float, float]:
        """Give the times in its file that cover a range of the recording's."""
        start, stop, end = start - self.start, stop - self.start, self.duration - _LAST
        return min(start, end) - _MARGIN, stop + _MARGIN if stop < end else math.inf

    def frame(self, own: Frame) -> Frame:
        return replace(own, time=self.joined_time(own.time), locator=f"{self.place}/{own.locator}")


class Chapters:
    """Each chapter starts where the one before ends. A locator is a chapter's place, and a time in its file."""

    def __init__(self, sequence: Sequence) -> None:
        shared = {key: value for key, value in sequence.layout.items() if key == "pixel_range"}
        parts = [each.model_copy(update={"layout": each.layout | shared}) for each in chapters_of(sequence)]
        starts = accumulate((each.duration for each in parts), initial=0.0)
        self._chapters = [
            _Chapter(place, Video(each), round(start, 6), each.duration)
            for place, (each, start) in enumerate(zip(parts, starts, strict=False))
        ]

    def frames(self, start: float, stop: float) -> Iterator[Frame | Problem]:
        for chapter in self._within(start, stop):
            for item in chapter.video.frames(*chapter.own_range(start, stop)):
                if isinstance(item, Problem):
                    yield item
                elif start <= chapter.joined_time(item.time) < stop:
                    yield chapter.frame(item)

    def fetch(self, locators: list[str]) -> Iterator[Frame]:
        for place, own in groupby((locator.partition("/") for locator in locators), lambda parts: int(parts[0])):
            chapter = self._chapters[place]
            yield from map(chapter.frame, chapter.video.fetch([locator for _, _, locator in own]))

    def count(self, start: float, stop: float) -> int:
        shifted = ((each.video, each.start + _MARGIN) for each in self._within(start, stop))
        return sum(video.count(start - shift, stop - shift) for video, shift in shifted)

    def times(self) -> list[float]:
        return [chapter.joined_time(time) for chapter in self._chapters for time in chapter.video.times()]

    def identify(self) -> str:
        return identify_chapters([chapter.video.identify() for chapter in self._chapters])

    def content(self, start: float, stop: float) -> str:
        return digest([(each.start, each.video.content(start, stop)) for each in self._within(start, stop)])

    def stamp(self, start: float, stop: float) -> str:
        return digest([chapter.video.stamp(start, stop) for chapter in self._within(start, stop)])

    def checksums(self, start: float, stop: float) -> Checksums:
        frames, rests = dict[float, str](), []
        for chapter in self._within(start, stop):
            own = chapter.video.checksums(*chapter.own_range(start, stop))
            joined = ((chapter.joined_time(time), checksum) for time, checksum in own.frames.items())
            frames |= {time: checksum for time, checksum in joined if start <= time < stop}
            rests.append(own.rest)
        return Checksums(frames=frames, rest=digest(rests))

    def _within(self, start: float, stop: float) -> list[_Chapter]:
        return [each for each in self._chapters if each.start < stop and start < round(each.start + each.duration, 6)]
