"""Shares out the parts of one call over the cores that other workers have left idle.

More threads for one network could change the order of its sums. So each core gets a copy, compiled like the first.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Generic, TypeVar

MAX_CORES = 4  # for one network

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")


class Copies(Generic[_Part, _Result]):
    """Further copies of a function. `make` is slow, so it runs on a spare core, and no call waits for it."""

    def __init__(self, make: Callable[[], Callable[[_Part], _Result]]) -> None:
        self._make, self._threads = make, ThreadPoolExecutor(MAX_CORES - 1)
        self._copies: list[Future[Callable[[_Part], _Result]]] = []

    def map(self, own: Callable[[_Part], _Result], parts: Sequence[_Part], spare_cores: int) -> list[_Result]:
        """Give each part's result, from `own` on this thread or from a copy on another."""
        wanted = min(spare_cores, MAX_CORES - 1, len(parts) - 1)
        self._copies += [self._threads.submit(self._make) for _ in range(wanted - len(self._copies))]
        waiting, results = deque(enumerate(parts)), dict[int, _Result]()

        def work(function: Callable[[_Part], _Result]) -> None:
            while (taken := _next(waiting)) is not None:
                results[taken[0]] = function(taken[1])

        # A copy for which there was no memory is done without.
        ready = [copy.result() for copy in self._copies[:wanted] if copy.done() and not copy.exception()]
        helping = [self._threads.submit(work, copy) for copy in ready]
        try:
            work(own)
        finally:
            wait(helping)
        for each in helping:
            each.result()
        return [results[index] for index in range(len(parts))]


def _next(waiting: deque[_Part]) -> _Part | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None
