"""MineTracks."""

from dataclasses import dataclass

import apache_beam as beam

from trackmine.schemas.shards import MiningJob
from trackmine.store.work import Work
from trackmine.workers.supervised import mine_supervised


@dataclass
class MineTracks(beam.PTransform):
    """From shards to their outcomes."""

    job: MiningJob
    work: Work

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        return shards | beam.Map(mine_supervised, self.job, self.work)
