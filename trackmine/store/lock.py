"""One writer at a time in a run or a model."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from filelock import FileLock, Timeout

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.store.lease import Lease
from trackmine.store.run import Run

LOCK_NAME = "mining.lock"


def mining_lock(run: Run) -> AbstractContextManager[Callable[[], None]]:
    return writing_lock(run.work / LOCK_NAME, run.root, "mining")


@contextmanager
def editing_lock(run: Run) -> Iterator[None]:
    """Wait for the turn to save an edit, so that what it was checked against still holds when it is written."""
    lock = run.work / "editing.lock"
    if lock.is_local:
        with FileLock(lock.path):
            yield
        return
    while not (lease := Lease(lock)).acquire():
        pass
    try:
        yield
    finally:
        lease.release()


@contextmanager
def writing_lock(lock: Location, folder: Location, doing: str) -> Iterator[Callable[[], None]]:
    """Hold a lock, and give a check that raises if it has been lost. Only a lease can be, by a long silence.

    The death of its holder lifts the lock: on a disk at once, and on object storage when the lease lapses.
    """
    taken = TrackmineError(f"another trackmine is {doing} into {folder}; wait for it, or give another --out")
    if lock.is_local:
        try:
            held = FileLock(lock.path, timeout=0).acquire()
        except Timeout:
            raise taken from None
        with held:
            yield lambda: None
        return
    lease = Lease(lock)
    if not lease.acquire():
        raise taken

    def check() -> None:
        if not lease.is_held():
            raise TrackmineError(f"another trackmine took over {folder} while this one was cut off from it")

    try:
        yield check
    finally:
        lease.release()
