"""Progress, read from the run, so that it looks the same on every runner."""

import time
from collections.abc import Callable

from trackmine.store.work import Work

Progress = Callable[[float, int], None]
"""Is called with the frames done and the frames in all, of what a call has to mine."""

MAX_POLLING_SHARE = 0.02  # of the time: the listings grow with the run
MAX_PAUSE = 60.0  # seconds, so that one poll which met an outage does not silence the rest


class ProgressWatcher:
    """`check` is called at each poll, and may raise to stop the job."""

    def __init__(self, work: Work, frames: dict[str, int], progress: Progress, check: Callable[[], None]) -> None:
        self._work, self._frames, self._progress, self._check = work, frames, progress, check
        self._total, self._reached, self._next_poll = sum(frames.values()), 0.0, 0.0
        progress(0, self._total)

    def poll(self, last: bool = False) -> None:
        if (started := time.monotonic()) < self._next_poll and not last:
            return
        self._check()
        shares = self._work.progress() | dict.fromkeys(self._work.ids("done") | self._work.ids("failed"), 1.0)
        self._reached = max(self._reached, sum(share * self._frames.get(shard, 0) for shard, share in shares.items()))
        self._progress(self._reached, self._total)
        self._next_poll = time.monotonic() + min(MAX_PAUSE, (time.monotonic() - started) / MAX_POLLING_SHARE)
