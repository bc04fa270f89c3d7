"""Detectors as `detect` runs them: frames in, named boxes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from trackmine.geometry.boxes import Boxes
from trackmine.geometry.sizes import DETECTOR_SIDES, detector_size
from trackmine.models.engine import Engine
from trackmine.models.oracle import Oracle
from trackmine.models.weights import Weights


@dataclass(frozen=True)
class Found:
    """What a detector found in one frame, in that frame's pixels."""

    boxes: Boxes
    scores: np.ndarray
    labels: np.ndarray
    """Class names."""

    def __getitem__(self, rows: np.ndarray) -> "Found":
        return Found(self.boxes[rows], self.scores[rows], self.labels[rows])


class Detector(Protocol):
    batch: int
    """How many frames it would like at once."""

    @property
    def classes(self) -> Sequence[str]: ...

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        """For one or more RGB images of one size."""


class DetrDetector(Oracle):
    """Each query answers with its likeliest class. Frames are fitted to the sides that the model was trained at."""

    def __init__(self, weights: Weights, engine: Engine, enlarge: float = 1.0) -> None:
        super().__init__(weights, engine, pixels=0)
        self._sides = weights.read_json("config.json").get("trackmine_sides", DETECTOR_SIDES)
        self._enlarge = enlarge

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        names = np.array(self.classes)
        return [Found(each.boxes, each.scores, names[each.probabilities.argmax(1)]) for each in self(images)]

    def _input_size(self, width: int, height: int) -> tuple[int, int]:
        if isinstance(self._size, dict) and "height" in self._size:
            return super()._input_size(width, height)
        return detector_size(width, height, self._sides, self._enlarge)
