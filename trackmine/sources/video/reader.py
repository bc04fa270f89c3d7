"""A video file as upright frames."""

import math
from collections.abc import Generator, Iterator
from fractions import Fraction
from functools import partial

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from trackmine.files import Location
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.sources.source import Frame, Size, Unusable, changed, check_size
from trackmine.sources.video.probe import identify_video
from trackmine.sources.video.stream import Damage, Timeline, decode

_TORN_END = 1.0  # seconds at the end of a truncated file, in which damage is no separate problem
_SEEK_BEYOND = 5.0  # seconds to the next wanted frame, past which a seek is quicker than decoding on


class Video:
    def __init__(self, sequence: Sequence) -> None:
        self._sequence, self._file = sequence, Location(sequence.uri)
        fields = sequence.layout["timeline"]
        self._timeline = Timeline(**fields | {"tick": Fraction(fields["tick"])})

    def frames(self, start: float, stop: float) -> Generator[Frame | Problem]:
        """Damage is named once a range, and the frames that the decoder could repair are kept."""
        if not self._file.exists():
            raise changed(self._file)
        named, duration, fault = False, self._sequence.duration, self._sequence.layout["fault"]
        try:
            for event in decode(self._file, self._timeline, start, stop):
                if not isinstance(event, Damage):
                    yield self._frame(*event)
                elif not named and not (fault and event.time > duration - _TORN_END):
                    named = True
                    yield self._problem(f"is damaged near {event.time:.1f} s")
            if fault and stop > duration:
                yield self._problem(fault)
        except Unusable as refusal:
            yield refusal.problem
        except (av.FFmpegError, OSError) as error:
            yield Problem(uri=self._file.uri, cause=f"cannot be read ({error.strerror or error})")

    def fetch(self, locators: list[str]) -> Iterator[Frame]:
        if not self._file.exists() or identify_video(self._file) != self._sequence.fingerprint:
            raise changed(self._file)
        frames: Iterator[Frame] = iter(())
        frame = None
        for locator in locators:
            time = float(locator)
            if frame is None or not frame.time <= time <= frame.time + _SEEK_BEYOND:
                frames, frame = (item for item in self.frames(time, math.inf) if isinstance(item, Frame)), None
            if frame is None or frame.time < time:
                frame = next((later for later in frames if later.time >= time), None)
            if frame is None or frame.time != time:
                raise Unusable(self._file, f"has no frame at {locator} s")
            yield frame

    def count(self, start: float, stop: float) -> int:
        duration = self._sequence.duration
        return max(1, round(self._sequence.expected_frames * (min(stop, duration) - max(start, 0)) / duration))

    def content(self, start: float, stop: float) -> str:
        return self._sequence.fingerprint

    def _problem(self, cause: str) -> Problem:
        return Problem(uri=self._file.uri, cause=f"{cause}; replace it with a whole copy")

    def _frame(self, time: float, picture: av.VideoFrame) -> Frame:
        check_size(self._file, picture.width, picture.height)
        turns = round(picture.rotation / 90) % 4
        width, height, aspect = picture.width, picture.height, self._sequence.layout["pixel_aspect"]
        if turns % 2:
            width, height, aspect = height, width, 1 / aspect
        read = partial(_upright, picture, self._sequence.layout["mirrored"], turns)
        return Frame(None, time, width, height, repr(time), read, pixel_aspect=aspect)


def _upright(picture: av.VideoFrame, mirrored: bool, turns: int, size: Size) -> np.ndarray:
    """`turns` are quarters, anticlockwise."""
    width, height = size[::-1] if turns % 2 else size
    scaled = VideoReformatter().reformat(picture, width, height, "rgb24", interpolation="AREA", threads=1).to_ndarray()
    return np.rot90(scaled[::-1] if mirrored else scaled, turns).copy()
