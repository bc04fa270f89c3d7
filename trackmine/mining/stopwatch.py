"""Time spent in each stage of a shard."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


class Stopwatch:
    """Stages may nest: time goes to the innermost."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._current, self._since = "tracking", time.perf_counter()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def timed(self, name: str, items: Iterable[Item]) -> Iterator[Item]:
        """The same items, with the time that it takes to make them going to a stage."""
        iterator = iter(items)
        while True:
            with self.stage(name):
                batch = list(islice(iterator, 1))
            if not batch:
                return
            yield batch[0]

    def _switch(self, name: str) -> str:
        now, previous = time.perf_counter(), self._current
        self.seconds[previous] += now - self._since
        self._current, self._since = name, now
        return previous
