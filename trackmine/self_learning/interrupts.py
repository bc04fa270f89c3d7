"""Ctrl-C, and a service's SIGTERM, held back while a frame is half learnt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupts:
    def __init__(self) -> None:
        self._holding = self._arrived = False

    @contextmanager
    def watched(self) -> Iterator[None]:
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
