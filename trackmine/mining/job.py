"""A job's models, loaded."""

from dataclasses import dataclass

from trackmine.models.embedder import Embedder, load_embedder
from trackmine.models.engine import Engine
from trackmine.models.oracle import Oracle
from trackmine.models.segmenter import Segmenter
from trackmine.models.weights import find_weights
from trackmine.schemas.jobs import MiningJob


@dataclass(frozen=True)
class Models:
    oracle: Oracle
    segmenter: Segmenter
    embedder: Embedder
    on_gpu: bool

    @classmethod
    def load(cls, job: MiningJob, device: str) -> "Models":
        engine = Engine(device, job.execution.precision == "auto")
        weights = {role: find_weights(model.id, model.revision) for role, model in job.models.items()}
        return cls(
            Oracle(weights["oracle"], engine, job.settings.oracle_pixels, job.settings.hide_class),
            Segmenter(weights["proposer"], engine),
            load_embedder(weights["embedder"], engine),
            device != "cpu",
        )
