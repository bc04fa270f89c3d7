"""Drives one call of `mine`: plan, mine what is unfinished, publish what changed."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.inference.remote import shared_copy
from trackmine.pipeline.enrolment import enrol, new_manifest, settle_settings, stored_manifest, with_sequences
from trackmine.pipeline.progress import Progress, ProgressWatcher
from trackmine.pipeline.sampling import sample
from trackmine.schemas.manifest import Manifest
from trackmine.schemas.recordings import Problem
from trackmine.schemas.settings.execution import ExecutionSettings
from trackmine.schemas.shards import MODEL_ROLES, MiningJob
from trackmine.schemas.tables import MINED_TABLES
from trackmine.sources.digests import digest
from trackmine.sources.discover import find_sequences
from trackmine.store.clusters import drop_vanished_tracks
from trackmine.store.lock import mining_lock
from trackmine.store.run import Run
from trackmine.store.status import shard_problems
from trackmine.store.work import Work
from trackmine.workers.pool import close_pool, default_workers, shared_pool

if TYPE_CHECKING:
    from trackmine.pipeline.runners import Runner

# More bundles than workers, so that a worker which finishes early finds another shard waiting.
BUNDLES_PER_WORKER = 3
PUBLISHING_BUNDLES = 2

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mined:
    run: Run
    frames: int
    """Mined by this call, as opposed to reused."""
    published: list[str]
    """The sequences whose tables this call wrote."""
    problems: list[Problem]


class Driver:
    """Building one checks everything that can be checked without touching the run."""

    def __init__(
        self, inputs: list[str], run: Run, given: Mapping[str, Any], execution: ExecutionSettings, flags: Sequence[str]
    ) -> None:
        self._run, self._flags = run, flags
        self._inputs = [Location.of(each).uri for each in inputs]
        self._is_local = not flags or self._runner.is_local
        if not self._is_local:
            self._runner.check(self._inputs, execution.device)
        self._check_lock: Callable[[], None] = lambda: None
        self._stored = stored_manifest(run)
        settings = settle_settings(given, self._stored)
        found, self._problems = find_sequences(inputs, settings, exclude=run.root)
        self._plans, self._replaced = enrol(found, Run(run.root) if self._stored else None, settings)
        self._enrolled = [plan.sequence for plan in self._plans]
        self._wanted = sample(self._plans, execution.sample) if execution.sample else self._plans
        self._manifest = self._stored or new_manifest(settings)
        models = {role: self._manifest.models[role] for role in MODEL_ROLES}
        self._job = MiningJob(settings=settings, execution=execution, models=models)

    def drive(self, progress: Progress) -> Mined:
        frames = {span.digest: span.expected_frames for plan in self._wanted for span in plan.spans}
        with ExitStack() as stack:
            stack.callback(close_pool, self._job)
            if self._stored:
                self._lock(stack)
                Work(self._run).reopen(set(frames))
            pending = {shard: frames[shard] for shard in frames.keys() - Work(self._run).ids("done")}
            workers = self._start_workers(len(pending))
            if not self._stored:  # only now, so that a model which cannot be loaded leaves no folder behind
                self._lock(stack)
            work = self._register(self._manifest)
            if pending:
                self._mine(work, pending, workers, progress)
            published = self._publish(work)
            if dropped := drop_vanished_tracks(work.run):
                _log.info("%d clustered tracks have been replaced; `trackmine cluster` takes in the new ones", dropped)
            done, failed = work.ids("done"), work.ids("failed") & frames.keys()
        if lost := pending.keys() - done - failed:
            raise TrackmineError(f"the runner ended with {len(lost)} shards not mined; the same command carries on")
        mined = self._frames_in(work, pending.keys() & done, done)
        return Mined(work.run, mined, published, self._problems + shard_problems(work, failed))

    @cached_property
    def _runner(self) -> "Runner":
        from trackmine.pipeline.runners import Runner  # Beam is slow to import, and a finished run needs none of it

        return Runner(self._flags, self._run.work)

    def _lock(self, stack: ExitStack) -> None:
        self._check_lock = stack.enter_context(mining_lock(self._run))
        if stored_manifest(self._run) != self._stored:
            raise TrackmineError(f"another trackmine has just changed {self._run.root}; give the command again")

    def _start_workers(self, shards: int) -> int:
        if not (shards and self._is_local):
            return 0
        execution = self._job.execution
        asked = execution.workers or (self._runner.direct_workers if self._flags else None)
        workers = min(shards, asked or default_workers(execution))
        pool = shared_pool(self._job, workers)
        _ = self._runner  # imports Beam while the workers load
        pool.wait_for_models()
        return workers

    def _register(self, manifest: Manifest) -> Work:
        self._check_lock()
        for sequence in self._replaced:
            _log.info("%s has changed, so its earlier tracks are replaced", sequence.uri)
            Work(self._run).unpublish(sequence, reversed(MINED_TABLES))
        for sequence in self._enrolled:
            for note in sequence.notes:
                _log.info("%s: %s", sequence.name, note)
        work = Work(self._run.save_manifest(with_sequences(manifest, self._inputs, self._enrolled, self._replaced)))
        for sequence in self._replaced:
            work.retire(sequence)
        work.save_input_problems(self._inputs, self._problems)
        work.save_plans(self._plans)
        return work

    def _mine(self, work: Work, pending: dict[str, int], workers: int, progress: Progress) -> None:
        from trackmine.pipeline.graphs import mining_graph
        from trackmine.transforms.shard_sequences import in_batches

        job = self._job if self._is_local else self._job_for_cluster()
        batches = in_batches(self._plans, pending.keys(), self._runner.reshuffles)
        watcher = ProgressWatcher(work, pending, progress, self._check_lock)
        bundles = max(1, BUNDLES_PER_WORKER * workers)
        self._runner.run(lambda pipeline: mining_graph(pipeline, batches, job, work), bundles, watcher.poll)
        watcher.poll(last=True)
        close_pool(self._job)

    def _frames_in(self, work: Work, fresh: set[str], done: set[str]) -> int:
        """A video's plan only estimates them. The table has each sequence's total, so few reports need be read."""
        if not fresh:
            return 0
        touched = [plan for plan in self._plans if any(span.digest in fresh for span in plan.spans)]
        totals = work.run.query("SELECT fingerprint, frame_count FROM sequences").to_pydict()
        counts, reused = dict(zip(*totals.values(), strict=True)), done - fresh
        earlier = work.reports(
            "done", [span.digest for plan in touched for span in plan.spans if span.digest in reused]
        )
        return sum(counts[plan.sequence.fingerprint] for plan in touched) - sum(report.frames for report in earlier)

    def _job_for_cluster(self) -> MiningJob:
        """Its id follows its content, so that workers which outlive a job keep their models for the next."""
        shelf = self._run.work / "models"
        models = {role: shared_copy(model, shelf) for role, model in self._job.models.items()}
        job = self._job.model_copy(update={"models": models})
        return job.model_copy(update={"id": digest(job.model_dump_json(exclude={"id"}))})

    def _publish(self, work: Work) -> list[str]:
        """Every sequence of the run whose tables are missing or behind, whether or not this call named it."""
        self._check_lock()
        if stale := work.unpublished():
            from trackmine.pipeline.graphs import publishing_graph

            keys, settings = [sequence.fingerprint for sequence in stale], self._job.settings
            self._runner.run(lambda into: publishing_graph(into, keys, settings, work), PUBLISHING_BUNDLES, gpu=False)
            if left := work.unpublished():
                raise TrackmineError(f"the runner left {len(left)} sequences unpublished; the same command carries on")
        return [sequence.name for sequence in stale]
