"""ShardSequences."""

import math
from collections.abc import Set
from dataclasses import dataclass

import apache_beam as beam

from trackmine.schemas.shards import Shard, ShardPlan
from trackmine.store.work import Work

Batch = tuple[str, list[int]]
"""A sequence's fingerprint, and the places of some spans in its plan."""

BATCHES = 1000  # about; they are part of the job's graph, whose size Dataflow limits


@dataclass
class ShardSequences(beam.PTransform):
    """Starts a pipeline with these shards. Their descriptions are read from the run."""

    batches: list[Batch]
    work: Work

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        # Without the reshuffle, a batch's shards would stay with the worker that listed them.
        return start | beam.Create(self.batches) | beam.FlatMap(_shards, self.work) | beam.Reshuffle()


def in_batches(plans: list[ShardPlan], wanted: Set[str], reshuffled: bool) -> list[Batch]:
    """Each wanted shard once. For a runner that ignores a reshuffle, each is a batch of its own."""
    size, left = math.ceil(len(wanted) / BATCHES) if reshuffled else 1, set(wanted)
    batches = []
    for plan in plans:
        places = [place for place, span in enumerate(plan.spans) if span.digest in left]
        left.difference_update(span.digest for span in plan.spans)
        batches += [(plan.sequence.fingerprint, places[at : at + size]) for at in range(0, len(places), size)]
    return batches


def _shards(batch: Batch, work: Work) -> list[Shard]:
    plan = work.assigned_plan(batch[0])
    return [Shard(sequence=plan.sequence, span=plan.spans[place]) for place in batch[1]]
