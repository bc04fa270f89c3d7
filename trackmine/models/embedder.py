"""Crops as vectors in which like objects lie close."""

from collections.abc import Sequence

import cv2
import numpy as np

from trackmine.models.engine import Engine, Network
from trackmine.models.weights import Weights

CROP_SIDE = 112


class Embedder:
    def __init__(self, weights: Weights, engine: Engine) -> None:
        self._network = Network("embedding:PooledBackbone", weights, engine, batch=4)

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """A unit vector for each of one or more RGB crops."""
        squares = [cv2.resize(crop, (CROP_SIDE, CROP_SIDE), interpolation=cv2.INTER_AREA) for crop in crops]
        (vectors,) = self._network(np.stack(squares))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def load_embedder(weights: Weights, engine: Engine) -> Embedder:
    return Embedder(weights, engine)
