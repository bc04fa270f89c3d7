"""A job's models, loaded."""

from dataclasses import dataclass

from trackmine.inference.engine import Engine
from trackmine.inference.weights import find_weights
from trackmine.mining.oracle import Oracle
from trackmine.models.embedder import Embedder, load_embedder
from trackmine.models.proposer import Segmenter
from trackmine.schemas.shards import MiningJob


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
            Oracle(weights["oracle"], engine, job.settings),
            Segmenter(weights["proposer"], engine),
            load_embedder(weights["embedder"], engine),
            device != "cpu",
        )
