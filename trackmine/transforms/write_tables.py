"""WriteTables."""

from dataclasses import dataclass

import apache_beam as beam

from trackmine.mining.publishing import publish
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.store.work import Work


@dataclass
class WriteTables(beam.PTransform):
    """Stitches each (fingerprint, publication key) and writes its sequence's file of every table."""

    work: Work
    settings: MiningSettings

    def expand(self, sequences: beam.PCollection) -> beam.PCollection:
        work, settings = self.work, self.settings
        return sequences | beam.MapTuple(lambda name, key: publish(work.assigned_plan(name), key, work, settings))
