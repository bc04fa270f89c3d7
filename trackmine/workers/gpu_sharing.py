"""Lets all the workers of a machine share its GPUs, whichever Beam or Dask process started them.

Workers decode, compute flow and track on their own cores. One server process for each GPU holds the networks, and runs
them on the arrays that it is sent. The first worker to need it starts it, and it ends when the last has gone. They meet
at a socket in a folder that only this user can enter.
"""

import faulthandler
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from trackmine.errors import TrackmineError
from trackmine.inference.engine import Arrays, Engine, Network
from trackmine.inference.weights import Weights
from trackmine.schemas.settings.execution import WorkerSettings
from trackmine.sources.digests import digest

ATTEMPTS = 3  # a server may be leaving just as a worker arrives, or be killed under it

Graph = tuple[str, Weights, int]
"""What `Network` is built from: a graph's name, its weights and its batch."""


@contextmanager
def shared_engine(gpus: list[str], settings: WorkerSettings) -> Iterator[Engine]:
    """Give an engine whose networks run in the server of one GPU. A machine's workers take the GPUs in turn."""
    with _first_free_slot(_private_path(*gpus)) as slot, closing(_Client(gpus[slot % len(gpus)], settings)) as client:
        yield Engine(client.device, settings.precision == "auto", remote=client.open)


@contextmanager
def _first_free_slot(stem: Path) -> Iterator[int]:
    for slot in count():
        try:
            held = FileLock(f"{stem}-{slot}.lock", timeout=0).acquire()
        except Timeout:
            continue
        with held:
            yield slot
        return


def _private_path(*words: str) -> Path:
    """Name a file that is the same for all of this installation's workers that see the same GPUs."""
    folder = Path(tempfile.gettempdir(), f"trackmine-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    facts = folder.lstat()
    if facts.st_uid != os.getuid() or facts.st_mode & 0o077:
        raise TrackmineError(f"{folder} is open to other users; remove it, or set TMPDIR to another folder")
    return folder / digest(__file__, os.environ.get("CUDA_VISIBLE_DEVICES"), words)[:12]


class _Client:
    def __init__(self, device: str, settings: WorkerSettings) -> None:
        self.device, self._settings = device, settings
        self._stream: Any = None
        self._turn = threading.Lock()  # a worker's threads share the stream

    def open(self, graph: str, weights: Weights, batch: int) -> tuple[int, Callable[[Arrays], Arrays]]:
        ask = partial(self._ask, (graph, weights, batch))
        return ask(None), ask

    def close(self) -> None:
        if self._stream:
            stream, self._stream = self._stream, None
            with suppress(OSError):
                stream.close()

    def _ask(self, graph: Graph, inputs: Arrays | None) -> Any:
        """Run a network. With no inputs, load it and give its batch."""
        for _ in range(ATTEMPTS):
            with self._turn:
                self._stream = self._stream or self._connect()
                try:
                    _send((graph, inputs), self._stream)
                    answer = pickle.load(self._stream)
                except (EOFError, OSError, pickle.UnpicklingError):
                    self.close()
                    continue
            if isinstance(answer, Exception):
                raise answer
            return answer
        raise TrackmineError(f"the process that runs the models on {self.device} keeps ending; try --device cpu")

    def _connect(self) -> Any:
        settings, address = self._settings, _private_path(self.device, self._settings.precision)
        with FileLock(f"{address}.lock"), socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(str(address)):
                address.unlink(missing_ok=True)
                with socket.create_server(str(address), family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
                    connection.connect(str(address))
                    words = map(str, (listener.fileno(), self.device, settings.precision, settings.stall_seconds))
                    command = [sys.executable, "-P", "-m", __name__, *words]
                    subprocess.Popen(command, pass_fds=[listener.fileno()], start_new_session=True)
            return connection.makefile("rwb")


class _Server:
    """Has a thread for each worker, so that arrays travel while the GPU works. Networks run one at a time."""

    def __init__(self, engine: Engine, stall_seconds: float) -> None:
        self._network = cache(lambda graph, weights, batch: Network(graph, weights, engine, batch))
        self._stall_seconds, self._gpu = stall_seconds, threading.Lock()
        self._clients: set[socket.socket] = set()

    def serve(self, listener: socket.socket) -> None:
        while True:
            connection, _ = listener.accept()
            self._clients.add(connection)
            threading.Thread(target=self._attend, args=(connection,), daemon=True).start()

    def _attend(self, connection: socket.socket) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError), connection, connection.makefile("rwb") as stream:
            while True:
                _send(self._answer(*pickle.load(stream)), stream)
        self._clients.remove(connection)
        if not self._clients:
            os._exit(0)

    def _answer(self, graph: Graph, inputs: Arrays | None) -> Any:
        with self._gpu:
            try:
                network = self._network(*graph)
                faulthandler.dump_traceback_later(
                    self._stall_seconds, exit=True
                )  # or a hung GPU would keep it for ever
                return network.batch if inputs is None else network(*inputs)
            except (TrackmineError, MemoryError) as error:
                return error
            except Exception as error:
                plain = RuntimeError(
                    f"{type(error).__name__}: {error}"
                )  # a worker has no torch to unpickle torch's own
                plain.add_note(traceback.format_exc())
                return plain
            finally:
                faulthandler.cancel_dump_traceback_later()


def _send(message: object, stream: Any) -> None:
    pickle.dump(message, stream, protocol=5)  # which writes an array without copying it
    stream.flush()


if __name__ == "__main__":
    faulthandler.enable()
    descriptor, device, precision, patience = sys.argv[1:]
    _Server(Engine(device, precision == "auto"), float(patience)).serve(socket.socket(fileno=int(descriptor)))
