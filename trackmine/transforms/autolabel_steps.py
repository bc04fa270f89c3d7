"""The steps of the two graphs of `autolabel`. Each graph is fused, so no detection passes through a shuffle."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import apache_beam as beam

from trackmine.autolabelling.detecting import DetectTask
from trackmine.autolabelling.evidence import AutolabelJob, AutolabelWork
from trackmine.autolabelling.sequence_steps import (
    SequenceFindings,
    crop_new_tracks,
    link_sequence,
    match_sequence,
    write_sequence,
)
from trackmine.schemas.recordings import Problem
from trackmine.transforms.mining_steps import BATCHES
from trackmine.workers.failures import TaskFailed
from trackmine.workers.pool import run_task


@dataclass
class ShardFrames(beam.PTransform):
    """Spreads the shards of some plans over the workers, which read the plans themselves from the run."""

    shards: dict[str, int]
    """How many each plan has, by its key."""
    work: AutolabelWork
    reshuffles: bool
    """False for a runner that ignores a reshuffle. Each shard then starts as an element of its own."""

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        size = math.ceil(sum(self.shards.values()) / BATCHES) if self.reshuffles else 1
        batches = [(key, at, at + size) for key, count in self.shards.items() for at in range(0, count, size)]
        return start | beam.Create(batches) | beam.FlatMap(_tasks, self.work) | beam.Reshuffle()


@dataclass
class SkipDetected(beam.PTransform):
    """Drops the shards whose detections are stored, by an earlier command or by an earlier try of this bundle."""

    work: AutolabelWork

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        return tasks | beam.Filter(lambda task, work: not work.is_detected(task.shard.id), self.work)


@dataclass
class DetectObjects(beam.PTransform):
    """Runs the detector on each shard, in a supervised worker that decodes its frames."""

    job: AutolabelJob
    work: AutolabelWork

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        return tasks | beam.Map(_detect, self.job, self.work)


@dataclass
class CommitDetections(beam.PTransform):
    """Stores each shard's detections, or the cause of its failure, in the run."""

    work: AutolabelWork

    def expand(self, outcomes: beam.PCollection) -> beam.PCollection:
        return outcomes | beam.MapTuple(self.work.commit)


@dataclass
class LinkDetections(beam.PTransform):
    """Links the detections of each plan's sequence into objects."""

    keys: list[str]
    named_scores: dict[str, float]
    work: AutolabelWork

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        return start | beam.Create(self.keys) | beam.Map(link_sequence, self.work, self.named_scores)


@dataclass
class MatchTracks(beam.PTransform):
    """Gives each object to the track that follows it, or to a new one, as far as the user's verdicts allow."""

    work: AutolabelWork

    def expand(self, linked: beam.PCollection) -> beam.PCollection:
        return linked | beam.Map(match_sequence, self.work)


@dataclass
class CropNewTracks(beam.PTransform):
    """Crops and embeds the new tracks, in a supervised worker."""

    job: AutolabelJob
    work: AutolabelWork

    def expand(self, matched: beam.PCollection) -> beam.PCollection:
        return matched | beam.FlatMap(_crop, self.job, self.work)


@dataclass
class WriteFindings(beam.PTransform):
    """Replaces each sequence's findings."""

    work: AutolabelWork

    def expand(self, findings: beam.PCollection) -> beam.PCollection:
        return findings | beam.Map(write_sequence, self.work)


def _tasks(batch: tuple[str, int, int], work: AutolabelWork) -> list[DetectTask]:
    key, start, stop = batch
    plan = work.plan(key)
    return [DetectTask(plan.sequence, shard) for shard in plan.shards[start:stop]]


def _detect(task: DetectTask, job: AutolabelJob, work: AutolabelWork) -> tuple[str, bytes | Problem]:
    shard = task.shard
    try:
        return shard.id, run_task(job, task, work.log(shard.id), frames=len(shard.frames))
    except TaskFailed as failure:
        frames = f"frames {shard.frames[0][0]} to {shard.frames[-1][0]}"
        return shard.id, Problem(uri=task.sequence.uri, cause=f"in {frames}, {failure}")


def _crop(matched: SequenceFindings, job: AutolabelJob, work: AutolabelWork) -> Iterator[SequenceFindings]:
    try:
        cropped = crop_new_tracks(matched, work, lambda task: run_task(job, task, work.log(matched.key)))
    except TaskFailed as failure:
        work.commit(matched.key, Problem(uri=work.plan(matched.key).sequence.uri, cause=str(failure)))
    else:
        yield cropped
