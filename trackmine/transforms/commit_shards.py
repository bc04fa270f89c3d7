"""CommitShards."""

from dataclasses import dataclass

import apache_beam as beam

from trackmine.store.work import Work


@dataclass
class CommitShards(beam.PTransform):
    """Stores each shard's outcome in the run. It is fused to mining, so results never pass through a shuffle."""

    work: Work

    def expand(self, outcomes: beam.PCollection) -> beam.PCollection:
        return outcomes | beam.MapTuple(self.work.commit)
