"""What `detect` and `adapt` read in one pass: recordings, or one live stream, which an interrupt ends."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from collections.abc import Sequence as Several
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import call

from trackmine.detectors.guarded_decoding import Reading, frames_in_subprocess, live_frames_in_subprocess
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.settings.detection import FeedSettings
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence
from trackmine.sources.source import Frame
from trackmine.sources.video.live import is_live, read_live, without_secrets


@dataclass(frozen=True)
class Feed:
    name: str
    uri: str
    """For messages. That of a live stream has no password."""
    reading: Callable[..., Iterable[Frame | Problem]]
    """That of a live stream may be given a `Position` to start from."""
    sequence: Sequence | None
    """None for a live stream."""
    reconnect_seconds: float = 0.0

    def frames(
        self, problems: list[Problem], choose: Callable[[Reading], Iterable[Frame | Problem]] = call
    ) -> Iterator[Frame]:
        """Decode it in the child process, where `choose` picks among its frames, and add its faults to `problems`."""
        if self.sequence:
            return frames_in_subprocess(partial(choose, self.reading), self.uri, problems)
        return live_frames_in_subprocess(
            lambda start: partial(choose, partial(self.reading, start)), self.uri, problems, self.reconnect_seconds
        )


def find_feeds(
    inputs: PathOrUrl | Several[PathOrUrl], settings: FeedSettings, exclude: Location | None = None
) -> tuple[list[Feed], list[Problem]]:
    paths = [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if not any(map(is_live, paths)):
        sequences, problems = find_sequences(paths, settings, exclude=exclude)
        return [Feed(each.name, each.uri, partial(read_sequence, each), each) for each in sequences], problems
    if len(paths) > 1 or settings.ignore_mask:
        raise TrackmineError("a live stream must be the only input, and takes no --ignore-mask")
    address, patience = without_secrets(paths[0]), settings.reconnect_seconds
    return [Feed(address, address, partial(read_live, paths[0], patience), None, patience)], []


class Interrupts:
    """Lets Ctrl-C or SIGTERM stop a pass between two frames, and never within one."""

    def __init__(self) -> None:
        self._holding = self._arrived = False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Within it, either signal raises KeyboardInterrupt."""
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Within it, that waits for the block's end."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        if self._arrived:
            raise KeyboardInterrupt

    def _receive(self, *_: object) -> None:
        repeated, self._arrived = self._arrived, True
        if not (self._holding or repeated):  # a second one must not get in before the save
            raise KeyboardInterrupt
