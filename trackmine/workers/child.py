"""The child process that holds a job's models and does the tasks that it is sent.

It answers the job, and then each task, with any number of ("progress", share) and ("note", text), then ("done", result)
or ("failed", error). What it prints is its log. It ends when its parent does, or when left idle.
"""

import faulthandler
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any

import cv2

from trackmine.garbage import collector_paused
from trackmine.inference.engine import Engine
from trackmine.schemas.shards import Job
from trackmine.workers.failures import explain_error
from trackmine.workers.gpu_sharing import shared_engine

IDLE_SECONDS = 120  # a cluster's workers outlive the job, and nothing tells them that it is over


def serve(parent: Connection) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)  # so that a stalled worker prints its stack as it ends
    _forward_notes(parent)
    job, devices, spare_cores = parent.recv()
    with ExitStack() as stack:
        try:
            with collector_paused():
                worker = _load(job, devices, spare_cores, stack)
        except Exception as error:
            _send_failure(parent, error)
            return
        parent.send(("done", None))
        while parent.poll(IDLE_SECONDS):
            task = parent.recv()
            try:
                parent.send(("done", worker(task, lambda share: parent.send(("progress", share)))))
            except Exception as error:
                _send_failure(parent, error)


def _load(
    job: Job, devices: list[str], spare_cores: int, stack: ExitStack
) -> Callable[[Any, Callable[[float], None]], Any]:
    """`spare_cores` is the descriptor of a file whose one byte says how many cores are lent to this worker."""
    cv2.setNumThreads(1)
    if devices == ["cpu"]:
        engine = Engine("cpu", job.execution.precision == "auto", spare_cores=lambda: os.pread(spare_cores, 1, 0)[0])
    else:
        engine = stack.enter_context(shared_engine(devices, job.execution))
    return job.load(engine)


def _send_failure(parent: Connection, error: Exception) -> None:
    traceback.print_exception(error)
    sys.stderr.flush()
    parent.send(("failed", explain_error(error)))


def _forward_notes(parent: Connection) -> None:
    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print(record.getMessage(), file=sys.stderr, flush=True)
            parent.send(("note", record.getMessage()))

    logging.getLogger("trackmine").addHandler(Forward())
    logging.getLogger("trackmine").setLevel(logging.INFO)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
