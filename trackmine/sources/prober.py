"""Probes videos in a child process, so that a file which crashes the decoder costs that file alone."""

import os
import signal
import sys
import warnings
from multiprocessing.connection import Connection, Pipe

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.sources.faults import Unusable
from trackmine.sources.video_probe import describe_video


class Prober:
    """The child is forked, since a new interpreter would delay every command. Only Linux does that safely."""

    def __init__(self) -> None:
        self._child: tuple[int, Connection] | None = None

    def describe(self, file: Location) -> Sequence:
        if sys.platform != "linux":
            return describe_video(file)
        self._child = self._child or _fork()
        try:
            self._child[1].send(file)
            answer = self._child[1].recv()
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
        (pid, connection), self._child = self._child, None
        connection.close()
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _fork() -> tuple[int, Connection]:
    ours, theirs = Pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child needs no other thread
        pid = os.fork()
    if pid:
        theirs.close()
        return pid, ours
    try:
        ours.close()
        while True:
            file = theirs.recv()
            try:
                theirs.send(describe_video(file))
            except Exception as error:
                theirs.send(error)
    finally:
        os._exit(1)  # without running any of the parent's clean-up
