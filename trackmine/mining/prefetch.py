"""Keeps the processor ahead of a GPU."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")

AHEAD = 32


def prefetch(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, made on another thread while the earlier ones are used."""
    make: Callable[[], Item | None] = partial(copy_context().run, next, items, None)
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(make) for _ in range(AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(make))
            yield item
