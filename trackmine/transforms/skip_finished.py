"""SkipFinished."""

from dataclasses import dataclass

import apache_beam as beam

from trackmine.store.work import Work


@dataclass
class SkipFinished(beam.PTransform):
    """Drops the shards that have a result. It is fused to mining, so a bundle that is retried mines none twice."""

    work: Work

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        return shards | beam.Filter(lambda shard, work: not work.is_done(shard.id), self.work)
