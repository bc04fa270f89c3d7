"""Sends a command's graphs to the user's runner, and gives their jobs workers here or models there."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from trackmine.garbage import collector_paused
from trackmine.inference.remote import shared_copy
from trackmine.schemas.settings.execution import WorkerSettings
from trackmine.schemas.shards import Job
from trackmine.sources.digests import digest
from trackmine.store.run import Run
from trackmine.workers.pool import close_pool, shared_pool

if TYPE_CHECKING:
    from trackmine.pipeline.runners import Graph, Runner

Progress = Callable[[float, int], None]
"""Is called with how much is done, and how much a call has to do in all."""

# More bundles than workers, so that a worker which finishes early finds another task waiting.
BUNDLES_PER_WORKER = 3
MIN_BUNDLES = 16  # so that the tasks of a short job all wait at once, and the longest go first
BUNDLES_WITHOUT_MODELS = 2
MAX_POLLING_SHARE = 0.02  # of the time: the listings grow with the run
MAX_PAUSE = 60.0  # seconds, so that one poll which met an outage does not silence the rest

_Job = TypeVar("_Job", bound=Job)


class Dispatcher:
    """Building one refuses flags with which a cluster could not do the job. `inputs` are the URIs to be read."""

    def __init__(self, run: Run, flags: Sequence[str], execution: WorkerSettings, inputs: Sequence[str] = ()) -> None:
        self._run, self._flags, self.execution = run, flags, execution
        self._bundles: int | None = None
        self.is_local = not flags or self.runner.is_local
        if not self.is_local:
            self.runner.check(list(inputs), execution.device)

    @cached_property
    def runner(self) -> "Runner":
        with collector_paused():  # Beam is slow to import, and a finished run needs none of it
            from trackmine.pipeline.runners import Runner

        return Runner(self._flags, self._run.work)

    def on_this_machine(self) -> "Dispatcher":
        return self if self.is_local else Dispatcher(self._run, (), self.execution)

    def load_models(self, job: Job, tasks: int) -> int:
        """Start a local job's workers, raise what stops a model from loading, and give their number."""
        if not (tasks and self.is_local):
            return 0
        asked = self.execution.workers or (self.runner.direct_workers if self._flags else None)
        pool = shared_pool(job, asked, tasks)
        _ = self.runner  # imports Beam while the workers load
        pool.wait_for_models(self._run.work / "logs" / "loading.log")
        return pool.size

    @contextmanager
    def workers(self, job: _Job, tasks: int) -> Iterator[_Job]:
        """Give the job that a graph is to carry. Within this, `run` has workers for so many tasks."""
        try:
            self._bundles = max(1, min(tasks, max(MIN_BUNDLES, BUNDLES_PER_WORKER * self.load_models(job, tasks))))
            yield job if self.is_local else self._for_cluster(job)
        finally:
            self._bundles = None
            close_pool(job)

    def run(self, graph: "Graph", tick: Callable[[], None] = lambda: None) -> None:
        """Run a graph to its end, calling `tick` now and then. Outside `workers`, it rents no GPU."""
        self.runner.run(graph, self._bundles or BUNDLES_WITHOUT_MODELS, tick, gpu=self._bundles is not None)

    def _for_cluster(self, job: _Job) -> _Job:
        """Ship the models. The id follows the content, so that workers which outlive a job keep them for the next."""
        models = {role: shared_copy(model, self._run.work / "models") for role, model in job.models.items()}
        shipped = job.model_copy(update={"models": models})
        return shipped.model_copy(update={"id": digest(job.worker, shipped.model_dump_json(exclude={"id"}))})


class ProgressPoller:
    """Reports progress that it reads from the run, so that it looks the same on every runner.

    `sizes` has the size of each task. `shares` gives how much of each is done, and may raise to stop the job.
    """

    def __init__(self, sizes: dict[str, int], shares: Callable[[], dict[str, float]], progress: Progress) -> None:
        self._sizes, self._shares, self._progress = sizes, shares, progress
        self._total, self._reached, self._next_poll = sum(sizes.values()), 0.0, 0.0
        progress(0, self._total)

    def poll(self, last: bool = False) -> None:
        if (started := time.monotonic()) < self._next_poll and not last:
            return
        done = sum(share * self._sizes.get(task, 0) for task, share in self._shares().items())
        self._reached = max(self._reached, done)
        self._progress(self._reached, self._total)
        self._next_poll = time.monotonic() + min(MAX_PAUSE, (time.monotonic() - started) / MAX_POLLING_SHARE)
