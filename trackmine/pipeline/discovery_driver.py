"""Drives the discovery graph: its first step for `embed`, and all of it for `run`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from trackmine.errors import TrackmineError
from trackmine.mining.embedding import EmbeddingPlan, commit_embeddings, plan_embedding
from trackmine.models.embedder import fetch_embedder
from trackmine.pipeline.dispatch import Dispatcher, Progress, ProgressPoller
from trackmine.schemas.manifest import ModelVersion
from trackmine.schemas.settings.discovery import ClusterSettings
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.schemas.shards import EmbeddingJob
from trackmine.store.embedders import table_embedder
from trackmine.store.lock import mining_lock
from trackmine.store.run import Run, open_run

if TYPE_CHECKING:
    from trackmine.discovery.cluster_table import ClusterSummary
    from trackmine.training.model_folder import Trained


@dataclass(frozen=True)
class EmbedSummary:
    embedder: str
    sequences: int
    """How many had their embeddings replaced."""
    drawn: int = 0
    """How many tracks that were drawn or split off got an embedding."""


def embed_run(run: Run, embedder: str | None, dispatcher: Dispatcher, progress: Progress) -> EmbedSummary:
    """Embed the tracks with a model, or else with the one that the run last had, on the user's runner."""
    with mining_lock(run) as check_lock:  # mining would replace the crops, and save a manifest of its own
        run = open_run(run)
        plan = plan_embedding(run, _named_model(run, embedder) if embedder else table_embedder(run))
        if pending := _pending(plan):
            from trackmine.pipeline.graphs import embedding_graph

            with dispatcher.workers(_job(plan, dispatcher), len(pending)) as job:
                poller = _poller(plan, pending, check_lock, progress)
                dispatcher.run(lambda pipeline: embedding_graph(pipeline, plan, job), poller.poll)
                poller.poll(last=True)
        if embedder or not plan.is_empty:
            check_lock()
            commit_embeddings(plan)
    return EmbedSummary(plan.model.id, len(plan.files), plan.added.crops if plan.added else 0)


def discover(
    run: Run,
    dispatcher: Dispatcher,
    clustering: ClusterSettings,
    training: tuple[str, TrainingSettings] | None,
    progress: Callable[[str, float, int], None],
    clustered: Callable[["ClusterSummary"], None],
) -> "Trained | None":
    """Embed what needs it, cluster, call `clustered`, and then with `training` train a detector into its folder."""
    from trackmine.pipeline.graphs import discovery_graph
    from trackmine.transforms.discovery_steps import FineTuning, Launcher

    run, here, trained = open_run(run), dispatcher.on_this_machine(), list["Trained"]()
    if not dispatcher.is_local:
        embed_run(run, None, dispatcher, partial(progress, "Embedding"))
    with ExitStack() as embedding:  # closed once the embeddings are in, so that training keeps no miner waiting
        plan, check_lock = plan_embedding(run, table_embedder(run)), lambda: None
        if not plan.is_empty:
            check_lock = embedding.enter_context(mining_lock(run))
            plan = plan_embedding(open_run(run), table_embedder(open_run(run)))
        pending = _pending(plan)
        job = embedding.enter_context(here.workers(_job(plan, here), len(pending)))
        pollers = [_poller(plan, pending, check_lock, partial(progress, "Embedding"))] if pending else []

        def embedded() -> None:
            while pollers:
                pollers.pop().poll(last=True)
            embedding.close()

        def tick() -> None:
            for poller in pollers:
                poller.poll()
            launcher.serve()

        launcher, tuning = Launcher(progress, embedded, clustered, trained.append), training and FineTuning(*training)
        here.run(lambda pipeline: discovery_graph(pipeline, plan, job, clustering, tuning, launcher), tick)
    return trained[0] if trained else None


def cluster_to_name(run: Run) -> tuple[int, str | None] | None:
    """Find the best cluster that is neither named nor background, and its suggested name."""
    from trackmine.discovery.ranking import cluster_order

    with run.connect() as connection:
        sql = "SELECT cluster, any_value(suggested_name) FROM clusters WHERE background IS NOT TRUE GROUP BY cluster"
        names = dict(connection.sql(sql).fetchall())
        return next(((n, names[n]) for n in cluster_order(connection, undecided_only=True) if n in names), None)


def _named_model(run: Run, embedder: str) -> ModelVersion:
    if embedder != "oracle":
        return fetch_embedder(embedder).version
    if oracle := run.manifest.models.get("oracle"):
        return oracle
    raise TrackmineError(f"{run.root} names no oracle; give a detector's hub id or folder")


def _job(plan: EmbeddingPlan, dispatcher: Dispatcher) -> EmbeddingJob:
    return EmbeddingJob(execution=dispatcher.execution, models={"embedder": plan.model})


def _pending(plan: EmbeddingPlan) -> dict[str, int]:
    """Count the crops of each part that has no draft."""
    drafted = plan.drafts.ids()
    return {part.id: part.crops for part in plan.parts if part.id not in drafted}


def _poller(
    plan: EmbeddingPlan, pending: dict[str, int], check_lock: Callable[[], None], progress: Progress
) -> ProgressPoller:
    def shares() -> dict[str, float]:
        check_lock()
        return dict.fromkeys(plan.drafts.ids(), 1.0)

    return ProgressPoller(pending, shares, progress)
