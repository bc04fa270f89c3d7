"""An image as a grid of vectors, in which like places lie close."""

import cv2
import numpy as np

from trackmine.errors import TrackmineError
from trackmine.models.engine import Engine, Network
from trackmine.models.weights import Weights

_PATCHES = 720


class PatchEmbedder:
    def __init__(self, weights: Weights, engine: Engine) -> None:
        if not isinstance(side := weights.read_json("config.json").get("patch_size"), int):
            raise TrackmineError(f"{weights.version.id} is not a vision transformer, such as facebook/dinov2-small")
        self._side, self._network = side, Network("embedding:PatchBackbone", weights, engine)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """(rows, columns, channels), from RGB bytes."""
        rows = max(1, round((_PATCHES * image.shape[0] / image.shape[1]) ** 0.5))
        columns = max(1, _PATCHES // rows)
        resized = cv2.resize(image, (columns * self._side, rows * self._side), interpolation=cv2.INTER_AREA)
        (tokens,) = self._network(resized[None])
        return tokens[0, -rows * columns :].reshape(rows, columns, -1).astype(np.float16)
