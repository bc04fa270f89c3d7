"""A lock on object storage, which needs no rename, no conditional write and no agreement between clocks.

A contender writes an object of its own and then lists the others, so of two that overlap at least one sees the other.
The winner keeps rewriting its object. One that has not been rewritten for a while, by the server's clock, is void.
"""

import logging
import random
import threading
import time
import uuid
from contextlib import suppress
from datetime import datetime

from trackmine.errors import TrackmineError
from trackmine.files import Location

RENEW_SECONDS = 5.0
LAPSE_SECONDS = 30.0
_OWNER = "owner"  # names the last winner, so that a holder which was cut off learns that it has been replaced


class Lease:
    def __init__(self, folder: Location) -> None:
        self._folder, self._own = folder, folder / uuid.uuid4().hex
        self._released = threading.Event()
        self._renewal = threading.Thread(target=self._renew, daemon=True)

    def acquire(self) -> bool:
        """Take the lease, or give False if a living process holds it. It waits for the lease of a dead one to lapse."""
        first = None
        while rivals := self._contend():
            self._own.remove()
            if first is None:
                first = rivals
                logging.getLogger(__name__).info("Waiting up to %g s to see if another trackmine lives", LAPSE_SECONDS)
            elif rivals.items() - first.items():
                return False
            time.sleep(random.uniform(1, 2))
        (self._folder / _OWNER).write_bytes(self._own.name.encode())
        self._renewal.start()
        return True

    def is_held(self) -> bool:
        return (self._folder / _OWNER).read_bytes() == self._own.name.encode()

    def release(self) -> None:
        self._released.set()
        self._renewal.join()
        with suppress(TrackmineError, OSError):  # it then lapses
            self._own.remove()

    def _contend(self) -> dict[str, datetime]:
        self._own.write_bytes(b"lease")
        now, rivals = _written(self._own), {}
        for name in set(self._folder.names()) - {self._own.name, _OWNER}:
            with suppress(FileNotFoundError):
                if (now - (written := _written(self._folder / name))).total_seconds() < LAPSE_SECONDS:
                    rivals[name] = written
                else:
                    (self._folder / name).remove()
        return rivals

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(TrackmineError, OSError):  # the work itself meets the outage, and reports it
                self._own.write_bytes(b"lease")


def _written(file: Location) -> datetime:
    return file.filesystem.modified(file.path)
