"""Decoding in the prober's child process, so that a crash costs `detect` or `adapt` one recording at most.

The child decodes one frame ahead, while the parent works on the last.
"""

import logging
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice

import cv2
import numpy as np

from trackmine.files import Location
from trackmine.prefetch import prefetched
from trackmine.schemas.recordings import Problem
from trackmine.sources.prober import probe, probing_in_subprocess
from trackmine.sources.source import Frame, Size, Unusable
from trackmine.sources.video import live

Reading = Callable[[], Iterable[Frame | Problem]]
"""It is sent to the child, so it must pickle."""


class _Reader:
    """The child's side."""

    items: Iterator[Frame | Problem]


@contextmanager
def decoding_in_subprocess() -> Iterator[None]:
    """Start the child. Enter it before a model is loaded or a lock is taken, of which a fork would keep a copy."""
    with probing_in_subprocess():
        probe(str, Location(""))
        yield


def frames_in_subprocess(reading: Reading, uri: str, problems: list[Problem]) -> Iterator[Frame]:
    """Give a recording's frames, and add its faults to `problems`. Call it within `decoding_in_subprocess`.

    After a crash, it is tried again with each image file opened apart, as mining does, so that one bad picture costs
    only its frame.
    """
    taken = 0
    for is_careful in (False, True):
        try:
            for item in _items(reading, uri, taken, is_careful):
                taken += 1
                if isinstance(item, Frame):
                    yield item
                else:
                    problems.append(item)
            return
        except Unusable as crash:
            if is_careful:
                problems.append(crash.problem)


def live_frames_in_subprocess(
    reading_from: Callable[[live.Position], Reading], uri: str, problems: list[Problem], reconnect_seconds: float
) -> Iterator[Frame]:
    """The same for a live stream. A crash breaks it like any other fault: it is reopened, and its frames count on."""
    number, origin, deadline = 0, time.monotonic(), None
    while True:
        try:
            for item in _items(reading_from(live.Position(number, time.monotonic() - origin)), uri):
                if isinstance(item, Frame):
                    number, origin, deadline = (item.number or 0) + 1, min(origin, time.monotonic() - item.time), None
                    yield item
                else:
                    problems.append(item)
            return
        except Unusable as crash:
            deadline = deadline or time.monotonic() + reconnect_seconds
            if not number or time.monotonic() >= deadline:
                problems.append(crash.problem)
                return
            logging.getLogger(__name__).warning("%s crashed the decoder; reopening it", uri)
            time.sleep(live.RETRY_PAUSE)


def _items(reading: Reading, uri: str, skipped: int = 0, is_careful: bool = False) -> Iterator[Frame | Problem]:
    probe(_begin, where := Location(uri), reading, skipped, is_careful)
    while item := probe(_take, where):
        yield item


def _begin(_: Location, reading: Reading, skipped: int, is_careful: bool) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork inherits the parent's handler
    _Reader.items = prefetched(_decoded(reading, skipped, is_careful))


def _take(_: Location) -> Frame | Problem | None:
    return next(_Reader.items, None)


def _decoded(reading: Reading, skipped: int, is_careful: bool) -> Iterator[Frame | Problem]:
    with probing_in_subprocess(may_fork=False) if is_careful else nullcontext():
        try:
            for item in islice(reading(), skipped, None):
                if isinstance(item, Frame):
                    item = replace(item, read=partial(_at_size, item.read((item.width, item.height))), read_pair=None)
                yield item
        except Unusable as fault:
            yield fault.problem


def _at_size(image: np.ndarray, size: Size) -> np.ndarray:
    return image if size == image.shape[1::-1] else cv2.resize(image, size, interpolation=cv2.INTER_AREA)
