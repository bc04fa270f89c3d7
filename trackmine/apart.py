"""Calling functions in a child process.

A decoder that crashes there costs one call. And faiss and torch each bring an OpenMP runtime, which can crash a
process that loads both on macOS, so where faiss is loaded, whatever may import torch runs there.
"""

import gc
import multiprocessing
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pkgutil import resolve_name
from typing import Any, TypeVar

from trackmine.errors import TrackmineError
from trackmine.garbage import collector_paused

_Result = TypeVar("_Result")


class ChildDied(TrackmineError):
    """A call ended its process. The message is the signal's name or the exit status."""


class ChildProcess:
    """Runs calls one at a time. It starts at the first, and again after a crash, and ends when its parent does.

    With `may_fork`, on Linux, it is forked, which saves starting an interpreter. Otherwise loky starts it, which
    unlike multiprocessing does not run the caller's script again.
    """

    def __init__(self, may_fork: bool = False) -> None:
        self._forks = may_fork and sys.platform == "linux"
        self._child: tuple[Connection, Any] | None = None

    def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Give the function's result, or raise what it raised."""
        connection, process = self._child = self._child or self._start()
        try:
            connection.send((function, arguments))
            result = connection.recv()
        except (EOFError, OSError):
            self.close()
            code = process.exitcode
            raise ChildDied(signal.Signals(-code).name if code < 0 else f"status {code}") from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        if self._child:
            (connection, process), self._child = self._child, None
            with connection, suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
            process.join()

    def _start(self) -> tuple[Connection, Any]:
        ours, theirs = Pipe()
        if self._forks:
            process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, ours), daemon=True)
        else:
            from loky.backend.process import LokyProcess

            process = LokyProcess(target=_serve, args=(theirs,), daemon=True)
        with theirs, _starting_a_child(), collector_paused():
            process.start()
        return ours, process


def call_apart(function: str, *arguments: Any) -> Any:
    """Call `module:function` of `trackmine.models` in a new process, without importing it here."""
    with closing(ChildProcess()) as child:
        try:
            return child.call(_call_named, f"trackmine.models.{function}", *arguments)
        except ChildDied as cause:
            raise TrackmineError(f"the process running {function} ended with {cause}") from None


@contextmanager
def _starting_a_child() -> Iterator[None]:
    caller = multiprocessing.current_process()
    # A daemon, such as a Dask worker, is refused children lest they outlive it, which this one does not.
    is_daemon, caller.daemon = caller.daemon, False
    safe_path = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"  # or loky would import a `random.py` from the user's folder
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # a fork needs no other thread
            yield
    finally:
        caller.daemon, os.environ["PYTHONSAFEPATH"] = is_daemon, safe_path


def _call_named(function: str, *arguments: Any) -> Any:
    return resolve_name(function)(*arguments)


def _serve(parent: Connection, inherited: Connection | None = None) -> None:
    # A fork must not collect its parent's garbage: a compiled network would wait for threads that the fork lacks.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then closes this
    if inherited:
        inherited.close()
    with suppress(EOFError, OSError):
        while True:
            function, arguments = parent.recv()
            try:
                result = function(*arguments)
            except Exception as error:
                error.add_note(traceback.format_exc())
                result = error
            parent.send(result)
