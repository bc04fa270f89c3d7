"""WriteTables."""

from dataclasses import dataclass

import apache_beam as beam

from trackmine.mining.publishing import publish
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.store.work import Work


@dataclass
class WriteTables(beam.PTransform):
    """Stitches the sequence of each fingerprint, and writes its file of every table."""

    work: Work
    settings: MiningSettings

    def expand(self, fingerprints: beam.PCollection) -> beam.PCollection:
        return fingerprints | beam.Map(publish, self.work, self.settings)
