"""One miner at a time in a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from trackmine.errors import TrackmineError
from trackmine.store.lease import Lease
from trackmine.store.run import Run

LOCK_NAME = "mining.lock"


@contextmanager
def mining_lock(run: Run) -> Iterator[Callable[[], None]]:
    """Gives a check, which raises if the lock has been lost. Only a lease can be, by a long silence.

    The death of its holder lifts the lock: on a disk at once, and on object storage when the lease lapses.
    """
    taken = TrackmineError(f"another trackmine is mining into {run.root}; wait for it, or give another --out")
    if run.root.is_local:
        try:
            held = FileLock(Path(run.work.path, LOCK_NAME), timeout=0).acquire()
        except Timeout:
            raise taken from None
        with held:
            yield lambda: None
        return
    lease = Lease(run.work / LOCK_NAME)
    if not lease.acquire():
        raise taken

    def check() -> None:
        if not lease.is_held():
            raise TrackmineError(f"another trackmine took over {run.root} while this one was cut off from it")

    try:
        yield check
    finally:
        lease.release()
