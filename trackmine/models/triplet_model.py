"""The folder that `train-embedding` writes: small networks on top of a frozen backbone, which run without torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from trackmine.errors import TrackmineError
from trackmine.inference.remote import fetch_backbone
from trackmine.inference.weights import Weights, fetch_weights
from trackmine.schemas.manifest import ModelVersion

MODEL_TYPE = "trackmine-triplet"
CONFIG_FILE, TENSOR_FILE = "config.json", "model.safetensors"
TRIPLET_WIDTH = 128

Tensors = dict[str, np.ndarray]


@dataclass(frozen=True)
class TripletModel:
    backbone: ModelVersion
    tensors: Tensors
    folder: Path

    @classmethod
    def read(cls, weights: Weights) -> "TripletModel":
        if not is_trained(weights):
            raise TrackmineError(f"{weights.version.id} is not a model that `trackmine train-embedding` wrote")
        try:
            backbone = ModelVersion.model_validate(weights.read_json(CONFIG_FILE).get("backbone"))
            return cls(backbone, load_file(weights.folder / TENSOR_FILE), weights.folder)
        except (OSError, ValueError, SafetensorError) as error:
            raise TrackmineError(f"cannot load the model {weights.version.id}: {error}") from None

    def backbone_weights(self) -> Weights:
        return fetch_backbone(self.backbone, self.folder)

    def part(self, prefix: str) -> Tensors:
        """Give the tensors of one network: `triplet`, or `similarity_of_` and `backbone` or `triplet`."""
        return {name.partition(".")[2]: array for name, array in self.tensors.items() if name.startswith(f"{prefix}.")}

    def similarity_for(self, width: int) -> Tensors:
        """Give the similarity network for embeddings of this width."""
        backbone_width = self.part("triplet")["hidden.weight"].shape[1]
        if width not in (TRIPLET_WIDTH, backbone_width):
            raise TrackmineError(
                f"this similarity network compares its own embeddings of {TRIPLET_WIDTH} numbers, or the "
                f"{backbone_width} of {self.backbone.id}, and these have {width}"
            )
        return self.part("similarity_of_triplet" if width == TRIPLET_WIDTH else "similarity_of_backbone")


def is_trained(weights: Weights) -> bool:
    return weights.read_json(CONFIG_FILE).get("model_type") == MODEL_TYPE


def require_similarity_for(model: str, embedder: ModelVersion) -> None:
    """Refuse a similarity network that has never seen this embedder's vectors."""
    weights = fetch_weights(model)
    backbone = TripletModel.read(weights).backbone
    if embedder.stamp not in (weights.version.stamp, backbone.stamp):
        raise TrackmineError(
            f"{model} compares its own embeddings or those of {backbone.id} as it was trained on them, "
            f"and the run has those of {embedder.id}; "
            f"first run `trackmine embed` with --embedder {model}"
        )


def apply_perceptron(tensors: Tensors, inputs: np.ndarray) -> np.ndarray:
    """Run a `heads.Perceptron` from its tensors, without torch."""
    inputs = (inputs - tensors["centre"]) / tensors["spread"]
    hidden = np.maximum(inputs @ tensors["hidden.weight"].T + tensors["hidden.bias"], 0)
    return hidden @ tensors["output.weight"].T + tensors["output.bias"] + inputs @ tensors["shortcut.weight"].T
