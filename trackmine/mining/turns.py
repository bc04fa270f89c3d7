"""Hands out workers so that they finish together."""

import threading
import time

GATHER_SECONDS = 0.1  # for the requests that were made at about one time to arrive
HEAD_START = 0.01  # seconds in the queue, for each frame


class Turns:
    """First come, first served; but of shards that come together the longest go first, and the short fill the gaps."""

    def __init__(self, workers: int) -> None:
        self._idle = list(range(workers))
        self._waiting: list[float] = []
        self._changed = threading.Condition()

    def take(self, frames: int) -> int:
        ticket = time.monotonic() - HEAD_START * frames
        with self._changed:
            self._waiting.append(ticket)
        time.sleep(GATHER_SECONDS)
        with self._changed:
            self._changed.wait_for(lambda: self._idle and ticket == min(self._waiting))
            self._waiting.remove(ticket)
            self._changed.notify_all()
            return self._idle.pop()

    def give_back(self, worker: int) -> None:
        with self._changed:
            self._idle.append(worker)
            self._changed.notify_all()
