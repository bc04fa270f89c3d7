"""Dense features of a small pretrained network."""

import numpy as np

from trackmine.models.engine import Engine, Network
from trackmine.models.weights import Weights


class Trunk:
    def __init__(self, weights: Weights, engine: Engine) -> None:
        self._network = Network("trunk:Trunk", weights, engine)

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """(rows, columns, channels) maps of an RGB image, at strides of 8 and 16 pixels."""
        return [layer[0] for layer in self._network(image[None])]
