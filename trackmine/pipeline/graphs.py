"""The graphs. Each is linear, its elements are small descriptors, and they meet in storage."""

import apache_beam as beam

from trackmine.autolabelling.evidence import AutolabelJob, AutolabelWork
from trackmine.mining.embedding import EmbeddingPlan
from trackmine.schemas.settings.discovery import ClusterSettings
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import EmbeddingJob, MiningJob, ShardPlan
from trackmine.store.work import Work
from trackmine.transforms.autolabel_steps import (
    CommitDetections,
    CropNewTracks,
    DetectObjects,
    LinkDetections,
    MatchTracks,
    ShardFrames,
    SkipDetected,
    WriteFindings,
)
from trackmine.transforms.discovery_steps import (
    ClusterUnknowns,
    CommitEmbeddings,
    EmbedTracks,
    FineTuning,
    Launcher,
    LaunchFineTuning,
)
from trackmine.transforms.mining_steps import CommitShards, ShardSequences, SkipFinished, TrackProposals
from trackmine.transforms.publishing_steps import LabelTracks, StitchTracks, WriteTables


def mining_graph(
    pipeline: beam.Pipeline,
    plans: list[ShardPlan],
    job: MiningJob,
    work: Work,
    sample: set[str] | None = None,
    reshuffles: bool = True,
) -> None:
    """Turn recordings into shard results."""
    _ = (
        pipeline
        | ShardSequences(plans, work, sample, reshuffles)
        | SkipFinished(work)
        | TrackProposals(job, work)
        | CommitShards(work)
    )


def publishing_graph(pipeline: beam.Pipeline, fingerprints: list[str], settings: MiningSettings, work: Work) -> None:
    """Turn shard results into tables."""
    _ = (
        pipeline
        | StitchTracks(fingerprints, work, settings)
        | LabelTracks(settings)
        | WriteTables(work, settings)
    )  # fmt: skip


def discovery_graph(
    pipeline: beam.Pipeline,
    plan: EmbeddingPlan,
    job: EmbeddingJob,
    clustering: ClusterSettings,
    tuning: FineTuning | None,
    launcher: Launcher,
) -> None:
    """Turn tracks into clusters, and those into a detector. It runs on the launching machine."""
    clustered = (
        pipeline
        | EmbedTracks(plan, job)
        | CommitEmbeddings(plan, launcher)
        | ClusterUnknowns(clustering, launcher)
    )  # fmt: skip
    if tuning:
        _ = clustered | LaunchFineTuning(tuning, launcher)


def embedding_graph(pipeline: beam.Pipeline, plan: EmbeddingPlan, job: EmbeddingJob) -> None:
    """Run the discovery graph's first step alone, on any runner."""
    _ = pipeline | EmbedTracks(plan, job)


def detection_graph(
    pipeline: beam.Pipeline, shards: dict[str, int], job: AutolabelJob, work: AutolabelWork, reshuffles: bool
) -> None:
    """Turn a run's footage into detections, for `autolabel`."""
    _ = (
        pipeline
        | ShardFrames(shards, work, reshuffles)
        | SkipDetected(work)
        | DetectObjects(job, work)
        | CommitDetections(work)
    )


def findings_graph(
    pipeline: beam.Pipeline, plans: list[str], named_scores: dict[str, float], job: AutolabelJob, work: AutolabelWork
) -> None:
    """Turn those detections into tracks and labels."""
    _ = (
        pipeline
        | LinkDetections(plans, named_scores, work)
        | MatchTracks(work)
        | CropNewTracks(job, work)
        | WriteFindings(work)
    )  # fmt: skip
