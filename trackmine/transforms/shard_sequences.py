"""ShardSequences."""

from dataclasses import dataclass

import apache_beam as beam

from trackmine.schemas.shards import Plan


@dataclass
class ShardSequences(beam.PTransform):
    """Starts a pipeline with the shards of these plans."""

    plans: list[Plan]

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        return start | beam.Create(self.plans) | beam.FlatMap(lambda plan: plan.shards)
