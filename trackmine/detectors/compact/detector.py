"""Running the compact detector."""

from collections.abc import Sequence

import cv2
import numpy as np

from trackmine.detectors.compact import DESCRIPTION_FILE, TENSOR_FILE
from trackmine.detectors.protocol import Detections, Resolution
from trackmine.geometry.sizes import InputSize
from trackmine.inference.engine import Engine, Network
from trackmine.inference.weights import Weights

_MIN_SIDE = 72  # so that the coarsest level has a cell, and the levels have more cells than there are candidates


class CompactDetector:
    """Frames of any size are resized to the area that it was trained at."""

    def __init__(self, weights: Weights, engine: Engine, resolution: Resolution) -> None:
        described = weights.read_json(DESCRIPTION_FILE)
        self.classes: list[str] = described["classes"]
        self.thresholds = np.array(described["thresholds"])
        self._input_size = InputSize(pixels=round(described["pixels"] * resolution.enlarge**2))
        self._network = Network("detectors.compact.network:CompactGraph", weights, engine, reads=[TENSOR_FILE])
        self.batch = self._network.batch

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        height, width = images[0].shape[:2]
        size = [max(side, _MIN_SIDE) for side in self._input_size(width, height)]
        method = cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR
        outputs = self._network(np.stack([cv2.resize(image, size, interpolation=method) for image in images]))
        stretch = np.tile(np.divide((width, height), size), 2)
        return [
            Detections.one_class_each(boxes * stretch, scores, labels, self.classes)[scores > 0]
            for boxes, scores, labels in zip(*outputs, strict=True)
        ]
