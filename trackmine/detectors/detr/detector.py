"""Running a `transformers` detector of the DETR family."""

from collections.abc import Sequence

import cv2
import numpy as np

from trackmine.detectors.protocol import Detections, Resolution
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import clip
from trackmine.geometry.sizes import DETECTOR_SIDES, MAX_ENLARGEMENT, detector_size
from trackmine.inference.engine import Engine, Int8, Network
from trackmine.inference.weights import TRANSFORMERS_FILES, Weights

# A softmax drives a query to one class or to "no object". Sigmoids trained with a focal loss stay far lower.
SOFTMAX_THRESHOLD, SIGMOID_THRESHOLD = 0.95, 0.5
_SOFTMAX_MODELS = ("detr", "table-transformer", "yolos")


def class_names(weights: Weights) -> list[str]:
    names = weights.read_json("config.json").get("id2label")
    if not names:
        raise TrackmineError(f"the model {weights.version.id} is not a detector: its config.json names no classes")
    return [names[key] for key in sorted(names, key=int)]


class DetrDetector:
    """Gives a box for every query. Frames are fitted to the sides that the model was trained at."""

    def __init__(self, weights: Weights, engine: Engine, resolution: Resolution) -> None:
        self.classes = class_names(weights)
        config = weights.read_json("config.json")
        self._has_softmax = config.get("model_type") in _SOFTMAX_MODELS
        self.thresholds = np.full(len(self.classes), SOFTMAX_THRESHOLD if self._has_softmax else SIGMOID_THRESHOLD)
        self._resolution = resolution
        self._sides = config.get("trackmine_sides", DETECTOR_SIDES)
        self._size = weights.read_json("preprocessor_config.json").get("size")
        int8 = Int8("Convolution") if config.get("model_type") == "detr" else None  # the only one that was measured
        self._network = Network("detectors.detr.graph:DetrGraph", weights, engine, reads=TRANSFORMERS_FILES, int8=int8)
        self.batch = self._network.batch

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        height, width = images[0].shape[:2]
        size = self._input_size(width, height)
        shrinks = size[0] < width
        resized = [
            cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC) for image in images
        ]
        logits, shapes = self._network(np.stack(resized))
        if self._has_softmax:  # the last logit is "no object"
            odds = np.exp(logits - logits.max(-1, keepdims=True))
            probabilities = odds[..., :-1] / odds.sum(-1, keepdims=True)
            objectness = probabilities.sum(-1).clip(max=1)
        else:
            probabilities = np.exp(-np.logaddexp(0, -logits[..., : len(self.classes)]))
            objectness = probabilities.max(-1)
        corners = np.concatenate([shapes[..., :2] - shapes[..., 2:] / 2, shapes[..., :2] + shapes[..., 2:] / 2], -1)
        boxes = clip(corners * (width, height, width, height), width, height)
        return [Detections(*each, self.classes) for each in zip(boxes, probabilities, objectness, strict=True)]

    def _input_size(self, width: int, height: int) -> tuple[int, int]:
        if isinstance(self._size, dict) and self._size.get("height"):
            return self._size["width"], self._size["height"]
        if self._resolution.pixels is None:
            return detector_size(width, height, self._sides, self._resolution.enlarge)
        scale = min(MAX_ENLARGEMENT, (self._resolution.pixels / (width * height)) ** 0.5)
        return max(32, round(width * scale)), max(32, round(height * scale))
