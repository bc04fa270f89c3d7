"""Crops as vectors in which like objects lie close."""

from collections.abc import Sequence

import cv2
import numpy as np

from trackmine.models.engine import Engine, Network
from trackmine.models.trained import CONFIG_FILE, TrainedModel, apply_perceptron, is_trained
from trackmine.models.weights import Weights

CROP_SIDE = 112
# A detector has seen objects at about this size, and its coarse feature map needs the room.
DETECTOR_SIDE = 224
_BATCH = 4


class Embedder:
    """A backbone's pooled output, a detector's last layer, or a triplet network: whichever `weights` holds."""

    def __init__(self, weights: Weights, engine: Engine) -> None:
        self._head = None
        if is_trained(weights):
            trained = TrainedModel.read(weights)
            self._head, weights = trained.part("triplet"), trained.backbone_weights()
        architectures = weights.read_json(CONFIG_FILE).get("architectures") or []
        if any(name.endswith("ForObjectDetection") for name in architectures):
            self._side, graph = DETECTOR_SIDE, "detector_features:DetectorFeatures"
        else:
            self._side, graph = CROP_SIDE, "embedding:PooledBackbone"
        self._network = Network(graph, weights, engine, batch=_BATCH)

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """A unit vector for each of one or more RGB crops."""
        squares = [cv2.resize(crop, (self._side, self._side), interpolation=cv2.INTER_AREA) for crop in crops]
        (vectors,) = self._network(np.stack(squares))
        return _unit(vectors if self._head is None else apply_perceptron(self._head, _unit(vectors)))


def load_embedder(weights: Weights, engine: Engine) -> Embedder:
    return Embedder(weights, engine)


def convert_embedder(weights: Weights) -> None:
    """Do the one step of loading that needs torch, so that a later `load_embedder` on a processor does not."""
    Embedder(weights, Engine())


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
