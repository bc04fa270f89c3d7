"""Supervised workers: a crash or a stall costs one shard, and the next shard gets a new process."""

import logging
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

import psutil

from trackmine.errors import TrackmineError
from trackmine.inference.engine import devices
from trackmine.schemas.settings.execution import ExecutionSettings
from trackmine.schemas.shards import MiningJob, Shard, ShardReport

GATHER_SECONDS = 0.1  # for the requests that were made at about one time to arrive
HEAD_START = 0.01  # seconds in the queue, for each frame
WORKER_MEMORY = 2.5e9  # bytes
# One thread each, whatever the number of workers, so that results repeat exactly.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc would hand each image's memory back to the system, and fault it in again for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}


class Turns:
    """First come, first served; but of shards that come together the longest go first, and the short fill the gaps."""

    def __init__(self, workers: int) -> None:
        self._idle = list(range(workers))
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


class ShardFailed(TrackmineError):
    """One shard could not be mined. The others still can."""


class WorkerEnded(ShardFailed):
    """From outside or for want of work, so its shard is probably not to blame."""


class WorkerCrashed(ShardFailed):
    """By a fault of its own, most likely in a decoder."""


def default_workers(execution: ExecutionSettings) -> int:
    if (chosen := devices(execution.device)) != ["cpu"]:
        return len(chosen)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, int(psutil.virtual_memory().available / WORKER_MEMORY)))


class Worker:
    def __init__(self, job: MiningJob, device: str) -> None:
        self.device, self._stall_seconds, self._loaded = device, job.execution.stall_seconds, False
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the worker)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "trackmine.workers.child", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=os.environ | _ONE_THREAD | _KEEP_MEMORY,
                process_group=0,  # Ctrl-C is for the parent, which then stops its workers
            )
        with suppress(OSError):  # if it has died, the answer says why
            self._connection.send((job, device))

    def wait_for_models(self) -> None:
        if not self._loaded:
            self._answer(lambda share: None, patience=None)
            self._loaded = True

    def mine(self, shard: Shard, progress: Callable[[float], None], has_crashed: bool) -> tuple[bytes, ShardReport]:
        """For a shard that `has_crashed` a worker, each picture is first tried in yet another process."""
        self.wait_for_models()
        with suppress(OSError):
            self._connection.send((shard, has_crashed))
        return self._answer(progress, self._stall_seconds)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def _answer(self, progress: Callable[[float], None], patience: float | None) -> Any:
        while self._connection.poll(patience):
            try:
                kind, value = self._connection.recv()
            except (EOFError, OSError):
                raise self._death() from None
            if kind == "done":
                return value
            if kind == "error":
                raise ShardFailed(value)
            if kind == "fatal":
                raise TrackmineError(value)
            progress(value) if kind == "progress" else logging.getLogger(__name__).info(value)
        self.stop()
        raise ShardFailed(f"its worker made no progress for {patience:g} s, and was stopped")

    def _death(self) -> ShardFailed:
        code = self.process.wait()
        kind = WorkerEnded if -code in (0, signal.SIGKILL, signal.SIGTERM) else WorkerCrashed
        if code < 0:
            hint = "; if memory ran out, try fewer --workers" if -code == signal.SIGKILL else ""
            return kind(f"its worker died of {signal.Signals(-code).name}{hint}")
        self._log.seek(0)
        return kind("its worker failed: " + self._log.read().decode(errors="replace").strip().rpartition("\n")[2])


class WorkerPool:
    """Its workers start loading their models at once."""

    def __init__(self, job: MiningJob, size: int) -> None:
        self._job, self._closed = job, False
        chosen = devices(job.execution.device)
        self._workers = [Worker(job, chosen[index % len(chosen)]) for index in range(size)]
        self._turns = Turns(size)

    def wait_for_models(self) -> None:
        """Raises what stops a model from loading. Call it before any shard is sent."""
        for worker in self._workers:
            worker.wait_for_models()

    def mine(self, shard: Shard, progress: Callable[[float], None]) -> tuple[bytes, ShardReport]:
        """Mine on the first worker that is free. Any number of threads may call this."""
        index = self._turns.take(shard.span.expected_frames)
        try:
            return self._mine_or_retry(index, shard, progress)
        except ShardFailed:
            if self._closed:
                raise InterruptedError("mining was stopped") from None
            raise
        except BaseException:
            self._workers[index].stop()  # or its answer to this shard would be taken for the next one's
            raise
        finally:
            self._turns.give_back(index)

    def _mine_or_retry(self, index: int, shard: Shard, progress: Callable[[float], None]) -> tuple[bytes, ShardReport]:
        try:
            try:
                return self._living(index).mine(shard, progress, has_crashed=False)
            except WorkerEnded:
                return self._living(index).mine(shard, progress, has_crashed=False)
        except WorkerCrashed:
            if shard.sequence.kind == "video":  # all of the shard is in the one file
                raise
            return self._living(index).mine(shard, progress, has_crashed=True)

    def _living(self, index: int) -> Worker:
        if not self._closed and self._workers[index].process.poll() is not None:
            self._workers[index] = Worker(self._job, self._workers[index].device)
        return self._workers[index]

    def close(self) -> None:
        self._closed = True
        for worker in self._workers:
            worker.stop()


_pools: dict[str, WorkerPool] = {}
_pools_lock = threading.Lock()


def shared_pool(job: MiningJob, size: int | None = None) -> WorkerPool:
    """This process's pool for a job, started on first use. By default it has a worker for each device."""
    with _pools_lock:
        if job.id not in _pools:
            _pools[job.id] = WorkerPool(job, size or len(devices(job.execution.device)))
        return _pools[job.id]


def close_pool(job: MiningJob) -> None:
    """The closed pool stays listed, so that a straggling bundle cannot start another."""
    if pool := _pools.get(job.id):
        pool.close()
