"""Supervised workers: a crash or a stall costs one task, and the next task gets a new process."""

import logging
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import Any

from trackmine.cores import usable_cores, usable_memory
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.inference.engine import devices
from trackmine.schemas.settings.execution import WorkerSettings
from trackmine.schemas.shards import Job
from trackmine.workers.failures import BadInput, TaskFailed, WorkerEnded, explain_death

Report = Callable[[float], None]
"""Is called with the share of a task that is done."""

GATHER_SECONDS = 0.1  # for the requests that were made at about one time to arrive
HEAD_START = 0.01  # seconds in the queue, for each frame
WORKER_MEMORY = 2.5e9  # bytes
STACK_SECONDS = 2.0  # for a stalled worker to print its stack
# One thread each, whatever the number of workers, so that results repeat exactly.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc would hand each image's memory back to the system, and fault it in again for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}


def default_workers(settings: WorkerSettings) -> int:
    """Count a machine's workers: as asked, or one for each core that its memory allows, with or without a GPU."""
    return settings.workers or max(1, min(usable_cores(), int(usable_memory() / WORKER_MEMORY)))


class WorkerQueue:
    """Hands out idle workers in the order of asking. Of tasks that come together, the longest go first."""

    def __init__(self, workers: int) -> None:
        self._idle = list(reversed(range(workers)))  # a stack, so that few are used while few tasks come at once
        self._waiting: list[float] = []
        self._changed = threading.Condition()

    def take(self, frames: int) -> int:
        ticket = time.monotonic() - HEAD_START * frames
        with self._changed:
            self._waiting.append(ticket)
        time.sleep(GATHER_SECONDS)
        with self._changed:
            self._changed.wait_for(lambda: self._idle and ticket == min(self._waiting))
            self._waiting.remove(ticket)
            self._changed.notify_all()
            return self._idle.pop()

    def give_back(self, worker: int) -> None:
        with self._changed:
            self._idle.append(worker)
            self._changed.notify_all()


class Worker:
    """Supervises one child process, and collects what it prints."""

    def __init__(self, job: Job, chosen_devices: list[str]) -> None:
        self._spare_cores = tempfile.TemporaryFile()  # noqa: SIM115
        self.lend(0)
        self._stall_seconds, self.loaded = job.execution.stall_seconds, False
        self._connection, theirs = Pipe()
        self._output, self._read_to = tempfile.TemporaryFile("a+b"), 0  # noqa: SIM115 (it lives as long as the worker)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "trackmine.workers.child", str(theirs.fileno())],
                pass_fds=[theirs.fileno(), self._spare_cores.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=os.environ | _ONE_THREAD | _KEEP_MEMORY,
                process_group=0,  # Ctrl-C is for the parent, which then stops its workers
            )
        with suppress(OSError):  # if it has died, the answer says why
            self._connection.send((job, chosen_devices, self._spare_cores.fileno()))

    def wait_for_models(self) -> None:
        if not self.loaded:
            try:
                self._answer(lambda share: None, patience=None)
            except TaskFailed as failure:
                self.stop()
                raise type(failure)(f"while loading the models, {failure}") from None
            self.loaded = True

    def run(self, task: object, report: Report) -> Any:
        self.wait_for_models()
        with suppress(OSError):
            self._connection.send(task)
        return self._answer(report, self._stall_seconds)

    def lend(self, cores: int) -> None:
        """Let it use so many more cores, even in the middle of a task."""
        os.pwrite(self._spare_cores.fileno(), bytes([min(cores, 255)]), 0)

    def save_log(self, log: Location) -> bool:
        """Write what it has printed since this was last done, if anything."""
        if output := self._unsaved():
            with suppress(OSError, TrackmineError):  # the log must not hide the failure that it is about
                log.write_bytes(output)
                self._read_to += len(output)
                return True
        return False

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def _unsaved(self) -> bytes:
        file = self._output.fileno()
        return os.pread(file, os.fstat(file).st_size - self._read_to, self._read_to)

    def _answer(self, report: Report, patience: float | None) -> Any:
        while self._connection.poll(patience):
            try:
                kind, value = self._connection.recv()
            except (EOFError, OSError):
                raise explain_death(self.process.wait(), self._unsaved().decode(errors="replace")) from None
            if kind == "done":
                return value
            if kind == "failed":
                raise value
            report(value) if kind == "progress" else logging.getLogger(__name__).info(value)
        self.process.send_signal(signal.SIGUSR1)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STACK_SECONDS)
        self.stop()
        raise TaskFailed(f"its worker made no progress for {patience:g} s, and was stopped; see --stall-seconds")


class WorkerPool:
    """Runs a job's tasks on at most `most` workers.

    If the number of `tasks` is known, the workers start loading their models at once. Once the last task has begun,
    idle workers are stopped, and their cores and memory go to the busy ones. Otherwise each starts when first needed.
    """

    def __init__(self, job: Job, most: int, tasks: int | None = None) -> None:
        self._job, self._devices, self._closed = job, devices(job.execution.device), False
        self.size, self._cores = min(most, tasks or most), min(most, usable_cores())
        self._workers = {index: Worker(job, self._devices) for index in range(self.size if tasks else 0)}
        self._queue, self._unstarted = WorkerQueue(self.size), tasks or math.inf
        self._busy: set[int] = set()
        self._lock = threading.Lock()

    def wait_for_models(self, log: Location) -> None:
        """Raise what stops a model from loading. Call it before any task is sent."""
        for worker in list(self._workers.values()):
            try:
                worker.wait_for_models()
            except TrackmineError as error:
                if isinstance(error, TaskFailed) or log.parent.parent.exists():  # a mistaken model starts no run
                    raise _with_log(error, worker, log) from None
                raise

    def run(self, task: object, log: Location, report: Report, frames: int) -> Any:
        """Do a task on the first worker that is free. Any number of threads may call this."""
        index = self._queue.take(frames)
        try:
            self._reassign(index, is_busy=True)
            try:
                result = self._living(index).run(task, report)
            except WorkerEnded:
                self._workers[index].save_log(log)
                result = self._living(index).run(task, report)
            self._workers[index].save_log(log)
            return result
        except BaseException as error:
            if (worker := self._workers.get(index)) and not isinstance(error, TaskFailed):
                worker.stop()  # or its answer to this task would be taken for the next one's
            if self._closed:
                raise InterruptedError("the job was stopped") from None
            if not (worker and isinstance(error, TrackmineError)):
                raise
            raise _with_log(error, worker, log) from None
        finally:
            self._reassign(index, is_busy=False)
            self._queue.give_back(index)

    def close(self) -> None:
        self._closed = True
        for worker in list(self._workers.values()):
            worker.stop()

    def _reassign(self, index: int, is_busy: bool) -> None:
        with self._lock:
            self._unstarted -= is_busy
            self._busy = self._busy | {index} if is_busy else self._busy - {index}
            if self._unstarted > 0 or not self._busy or self._devices != ["cpu"]:
                return
            for place, busy in enumerate(sorted(self._busy)):
                self._workers[busy].lend(len(range(len(self._busy) + place, self._cores, len(self._busy))))
            if not (is_busy or self._unstarted):  # but more tasks than were foreseen may be followed by yet more
                self._workers[index].stop()

    def _living(self, index: int) -> Worker:
        if self._closed:
            raise InterruptedError
        if index not in self._workers or self._workers[index].process.poll() is not None:
            self._workers[index] = Worker(self._job, self._devices)
        return self._workers[index]


def _with_log(error: TrackmineError, worker: Worker, log: Location) -> TrackmineError:
    """Save a failed worker's log, and point to it unless the message says all. Without models, no task can be done."""
    is_news = worker.save_log(log) and isinstance(error, TaskFailed) and not isinstance(error, BadInput)
    kind = type(error) if worker.loaded else TrackmineError
    return kind(f"{error}. The worker's log is {log}" if is_news else str(error))


_pools: dict[str, WorkerPool] = {}
_pools_lock = threading.Lock()


def shared_pool(job: Job, workers: int | None = None, tasks: int | None = None) -> WorkerPool:
    """Give this process's pool for a job, started on first use.

    On a cluster `tasks` is unknown, and it grows with those that come at once: a TaskManager's slots share one process.
    """
    with _pools_lock:
        if job.id not in _pools:
            _pools[job.id] = WorkerPool(job, workers or default_workers(job.execution), tasks)
        return _pools[job.id]


def run_task(job: Job, task: object, log: Location, progress: Report = lambda share: None, frames: int = 0) -> Any:
    """Give what the job's worker makes of a task, and keep what it printed in `log`. `frames` is the task's length.

    Raises `TaskFailed` for a failure of this task alone, and a plain `TrackmineError` for one that would stop any.
    """
    return shared_pool(job).run(task, log, progress, frames)


def close_pool(job: Job) -> None:
    """Stop a job's workers. The closed pool stays listed, so that a straggling bundle cannot start another."""
    if pool := _pools.get(job.id):
        pool.close()
