"""The steps of the mining graph. From the reshuffle on they are fused, so no result passes through a shuffle."""

import math
import time
from dataclasses import dataclass

import apache_beam as beam

from trackmine.schemas.recordings import Problem
from trackmine.schemas.shards import MiningJob, Shard, ShardPlan, ShardReport
from trackmine.sources.registry import kind_of
from trackmine.store.work import Work
from trackmine.workers.failures import DecoderCrashed, TaskFailed
from trackmine.workers.pool import run_task

BATCHES = 1000  # about; they are part of the job's graph, whose size Dataflow limits
NOTE_SECONDS = 1.0  # between notes of a shard's progress

ShardOutcome = tuple[str, bytes | None, ShardReport]
"""A shard's id, its packed result unless it failed, and its report."""


@dataclass
class ShardSequences(beam.PTransform):
    """Cuts sequences into their shards, or into those of a sample, and spreads these over the workers.

    The graph holds only ranges of spans. Workers read the spans themselves from the plans in the run.
    """

    plans: list[ShardPlan]
    work: Work
    sample: set[str] | None = None
    """The ids of the shards to keep."""
    reshuffles: bool = True
    """False for a runner that ignores a reshuffle. Each shard then starts as an element of its own."""

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        # Without the reshuffle, a batch's shards would stay with the worker that listed them.
        return start | beam.Create(self._batches()) | beam.FlatMap(_shards, self.work) | beam.Reshuffle()

    def _batches(self) -> list[tuple[str, list[int]]]:
        """List sequences' fingerprints, with places in their plans. A shard that two sequences share is listed once."""
        left = {span.digest for plan in self.plans for span in plan.spans} if self.sample is None else set(self.sample)
        size, batches = math.ceil(len(left) / BATCHES) if self.reshuffles else 1, []
        for plan in self.plans:
            places = [place for place, span in enumerate(plan.spans) if span.digest in left]
            left.difference_update(span.digest for span in plan.spans)
            batches += [(plan.sequence.fingerprint, places[at : at + size]) for at in range(0, len(places), size)]
        return batches


@dataclass
class SkipFinished(beam.PTransform):
    """Drops the shards that have a result, from an earlier command or from an earlier try of this bundle."""

    work: Work

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        return shards | beam.Filter(lambda shard, work: not work.is_done(shard.id), self.work)


@dataclass
class TrackProposals(beam.PTransform):
    """Turns each shard into tracklets, in a supervised worker that decodes its frames and holds the models."""

    job: MiningJob
    work: Work

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        return shards | beam.Map(track_proposals, self.job, self.work)


@dataclass
class CommitShards(beam.PTransform):
    """Stores each shard's result, or the cause of its failure, in the run."""

    work: Work

    def expand(self, outcomes: beam.PCollection) -> beam.PCollection:
        return outcomes | beam.MapTuple(self.work.commit)


def track_proposals(shard: Shard, job: MiningJob, work: Work) -> ShardOutcome:
    """Mine a shard in a worker, and turn whatever befalls it into an outcome that can be stored."""
    sequence, span, noted = shard.sequence, shard.span, time.monotonic()

    def note_progress(share: float) -> None:
        nonlocal noted
        if time.monotonic() - noted > NOTE_SECONDS:
            noted = time.monotonic()
            work.note_progress(shard.id, share)

    end = sequence.duration if span.end is None else span.end
    tracked = (end - span.start) / sequence.slowdown * job.settings.tracking_rate  # a fast camera's others are skipped
    try:
        log = work.run.work / "logs" / f"{shard.id}.log"
        packed, report = run_task(job, shard, log, note_progress, min(span.expected_frames, round(tracked)))
        return shard.id, packed, report
    except TaskFailed as failure:
        if isinstance(failure, DecoderCrashed) and kind_of(sequence).file_per_frame and not shard.crashed:
            return track_proposals(shard.model_copy(update={"crashed": True}), job, work)
        problem = Problem(uri=sequence.uri, cause=f"from {span.start:.1f} to {end:.1f} s, {failure}")
        return shard.id, None, ShardReport(problems=[problem])


def _shards(batch: tuple[str, list[int]], work: Work) -> list[Shard]:
    fingerprint, places = batch
    plan = work.assigned_plan(fingerprint)
    return [Shard(sequence=plan.sequence, span=plan.spans[place]) for place in places]
