"""The steps of the discovery graph. Embedding is spread over the workers; the rest needs the whole run at once."""

import queue
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import apache_beam as beam

from trackmine.errors import TrackmineError
from trackmine.mining.embedding import CropPart, Drafts, EmbeddingPlan, commit_embeddings
from trackmine.schemas.settings.discovery import ClusterSettings
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.schemas.shards import EmbeddingJob
from trackmine.store.run import Run, open_run
from trackmine.workers.failures import TaskFailed
from trackmine.workers.pool import run_task

if TYPE_CHECKING:
    from trackmine.discovery.cluster_table import ClusterSummary
    from trackmine.training.model_folder import Trained

HANDOVER_SECONDS = 0.1  # for the next step to arrive


@dataclass(eq=False)
class Launcher:
    """The thread that gave the command, and what it wants to hear of.

    Steps that stay on its machine run on it, so that Ctrl-C and errors end them as they do any other command. Beam
    pickles it by reference, which serves a graph that runs in this process.
    """

    progress: Callable[[str, float, int], None]
    embedded: Callable[[], None]
    clustered: Callable[["ClusterSummary"], None]
    trained: Callable[["Trained"], None]
    _key: str = field(default_factory=lambda: uuid.uuid4().hex)
    _calls: queue.SimpleQueue = field(default_factory=queue.SimpleQueue)

    def __reduce__(self) -> tuple[Any, ...]:
        _launchers[self._key] = self
        return _find_launcher, (self._key,)

    def map(self, step: Callable[..., Any], argument: object) -> beam.PTransform:
        """Make a `Map` of `step(launcher, element, argument)`, which waits for `serve` to run it."""
        return "OnLauncher" >> beam.Map(self._hand_over, step, argument)

    def serve(self) -> None:
        """Run the steps that are waiting."""
        with suppress(queue.Empty):
            while True:
                step, arguments, result = self._calls.get(timeout=HANDOVER_SECONDS)
                try:
                    result.set_result(step(self, *arguments))
                except BaseException:
                    result.cancel()
                    raise

    def _hand_over(self, element: object, step: Callable[..., Any], argument: object) -> Any:
        self._calls.put((step, (element, argument), result := Future[Any]()))
        return result.result()


_launchers: WeakValueDictionary[str, Launcher] = WeakValueDictionary()


def _find_launcher(key: str) -> Launcher:
    return _launchers[key]


@dataclass(frozen=True)
class FineTuning:
    model: str
    """Where it goes."""
    settings: TrainingSettings


@dataclass
class EmbedTracks(beam.PTransform):
    """Embeds the stored crops that lack the model's embeddings, a part at a time, and skips the finished parts."""

    plan: EmbeddingPlan
    job: EmbeddingJob

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        return (
            start
            | beam.Create(self.plan.parts)
            | "SkipEmbedded" >> beam.Filter(lambda part, drafts: not drafts.of(part).exists(), self.plan.drafts)
            | "Embed" >> beam.Map(_embed, self.plan.drafts, self.job)
        )


@dataclass
class CommitEmbeddings(beam.PTransform):
    """Waits for all parts, puts their embeddings in the table, and gives the run."""

    plan: EmbeddingPlan
    launcher: Launcher

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        return parts | beam.combiners.Count.Globally() | self.launcher.map(_commit, self.plan)


@dataclass
class ClusterUnknowns(beam.PTransform):
    """Clusters a run's unknown tracks, and writes `clusters`."""

    settings: ClusterSettings
    launcher: Launcher

    def expand(self, runs: beam.PCollection) -> beam.PCollection:
        return runs | self.launcher.map(_cluster, self.settings)


@dataclass
class LaunchFineTuning(beam.PTransform):
    """Trains a detector on a run's known classes, its names and its best few clusters."""

    tuning: FineTuning
    launcher: Launcher

    def expand(self, runs: beam.PCollection) -> beam.PCollection:
        return runs | self.launcher.map(_train, self.tuning)


def _embed(part: CropPart, drafts: Drafts, job: EmbeddingJob) -> str:
    try:
        run_task(job, (drafts, part), Run(drafts.root).work / "logs" / f"{part.id}.log", frames=part.crops)
    except TaskFailed as failure:
        raise TrackmineError(f"cannot embed {part.source(drafts.root)}: {failure}") from None
    return part.id


def _commit(launcher: Launcher, parts: int, plan: EmbeddingPlan) -> Run:
    if not plan.is_empty:
        commit_embeddings(plan)
    launcher.embedded()
    return Run(plan.drafts.root)


def _cluster(launcher: Launcher, run: Run, settings: ClusterSettings) -> Run:
    from trackmine.discovery.cluster_table import cluster_unknowns

    launcher.clustered(cluster_unknowns(open_run(run), settings, launcher.progress))
    return run


def _train(launcher: Launcher, run: Run, tuning: FineTuning) -> None:
    from trackmine.training.launch import train_detector

    launcher.trained(train_detector([open_run(run)], tuning.model, "best", tuning.settings, launcher.progress))
