"""The oracle: a detector of the classes that are already known."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import Boxes, clip
from trackmine.models.engine import Engine, Network
from trackmine.models.weights import Weights

MAX_ENLARGEMENT = 2.0  # a small image gains nothing past this


@dataclass(frozen=True)
class Detections:
    boxes: Boxes
    probabilities: np.ndarray
    """(boxes, classes)."""
    objectness: np.ndarray
    """The chance that each box is an object of any class."""

    @property
    def scores(self) -> np.ndarray:
        return self.probabilities.max(1)

    def __getitem__(self, rows: np.ndarray) -> "Detections":
        return Detections(self.boxes[rows], self.probabilities[rows], self.objectness[rows])


def class_names(weights: Weights) -> list[str]:
    names = weights.read_json("config.json").get("id2label")
    if not names:
        raise TrackmineError(f"the model {weights.version.id} is not a detector: its config.json names no classes")
    return [names[key] for key in sorted(names, key=int)]


class Oracle:
    """A `transformers` detector of the DETR family, shown images of about `pixels` pixels."""

    def __init__(self, weights: Weights, engine: Engine, pixels: int, hidden: Collection[str] = ()) -> None:
        self.classes = class_names(weights)
        if strangers := sorted(set(hidden) - set(self.classes)):
            nearest = ", ".join(difflib.get_close_matches(strangers[0], self.classes, cutoff=0))
            raise TrackmineError(f"{weights.version.id} has no class {strangers[0]!r}; the nearest are {nearest}")
        self._shown = np.array([name not in hidden for name in self.classes])
        self._pixels = pixels
        self._size = weights.read_json("preprocessor_config.json").get("size")
        self._network = Network("detector:Detector", weights, engine)
        self.batch = self._network.batch

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Every query's answer for each of one or more RGB images of one size, in their pixels."""
        height, width = images[0].shape[:2]
        size = self._input_size(width, height)
        shrinks = size[0] < width
        resized = [
            cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC) for image in images
        ]
        logits, shapes = self._network(np.stack(resized))
        if logits.shape[-1] > len(self.classes):  # the last logit is "no object"
            odds = np.exp(logits - logits.max(-1, keepdims=True))
            probabilities = self._shown * odds[..., :-1] / odds.sum(-1, keepdims=True)
            objectness = probabilities.sum(-1).clip(max=1)
        else:
            probabilities = self._shown / (1 + np.exp(-logits))
            objectness = probabilities.max(-1)
        corners = np.concatenate([shapes[..., :2] - shapes[..., 2:] / 2, shapes[..., :2] + shapes[..., 2:] / 2], -1)
        boxes = clip(corners * (width, height, width, height), width, height)
        return [Detections(*answer) for answer in zip(boxes, probabilities, objectness, strict=True)]

    def _input_size(self, width: int, height: int) -> tuple[int, int]:
        if isinstance(self._size, dict) and "height" in self._size:
            return self._size["width"], self._size["height"]
        scale = min(MAX_ENLARGEMENT, (self._pixels / (width * height)) ** 0.5)
        return max(32, round(width * scale)), max(32, round(height * scale))
