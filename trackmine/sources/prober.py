"""Opens files in a child process, so that one which crashes the decoder costs that file alone."""

import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

from trackmine.files import Location
from trackmine.sources.source import Unusable

_Answer = TypeVar("_Answer")
_Stop = Callable[[], int]
"""Ends a child, and gives its exit code."""


class Prober:
    """The child is forked where it may be, since a new interpreter would delay every command. Only Linux allows it."""

    def __init__(self, may_fork: bool = True) -> None:
        self._start = _fork if may_fork and sys.platform == "linux" else _spawn
        self._child: tuple[Connection, _Stop] | None = None

    def call(self, function: Callable[[Location], _Answer], file: Location) -> _Answer:
        if not self._child:
            ours, theirs = Pipe()
            with theirs:
                self._child = ours, self._start(ours, theirs)
        try:
            self._child[0].send((function, file))
            answer = self._child[0].recv()
        except (EOFError, OSError):
            code = self.close()
            cause = signal.Signals(-code).name if code < 0 else f"status {code}"
            raise Unusable(file, f"crashed the decoder ({cause}); replace or remove it") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> int:
        """End the child, and give its exit code."""
        if not self._child:
            return 0
        (connection, stop), self._child = self._child, None
        with connection:
            return stop()


def _fork(ours: Connection, theirs: Connection) -> _Stop:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child needs no other thread
        pid = os.fork()
    if not pid:
        ours.close()
        _serve(theirs)

    def stop() -> int:
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    return stop


def _spawn(ours: Connection, theirs: Connection) -> _Stop:
    child = subprocess.Popen([sys.executable, "-P", "-m", __name__, str(theirs.fileno())], pass_fds=[theirs.fileno()])

    def stop() -> int:
        child.kill()
        return child.wait()

    return stop


def _serve(parent: Connection) -> None:
    try:
        while True:
            function, file = parent.recv()
            try:
                parent.send(function(file))
            except Exception as error:
                parent.send(error)
    finally:
        os._exit(1)  # without running any of the parent's clean-up


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
