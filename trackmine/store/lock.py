"""One miner at a time in a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from trackmine.errors import TrackmineError
from trackmine.store.run import Run


@contextmanager
def mining_lock(run: Run) -> Iterator[None]:
    """The system lifts the lock when its holder dies. Object storage has no such lock."""
    if not run.root.is_local:
        yield
        return
    lock = FileLock(Path(run.work.path, "mining.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise TrackmineError(
            f"another trackmine is mining into {run.root}; wait for it, or give another --out"
        ) from None
    try:
        yield
    finally:
        lock.release()
