"""What every detector is given, and what it gives back."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import Boxes


@dataclass(frozen=True)
class Detections:
    """The boxes of one frame, as x1, y1, x2, y2 in its pixels."""

    boxes: Boxes
    probabilities: np.ndarray
    """(boxes, classes)."""
    objectness: np.ndarray
    """The probability that each box is an object of any class."""
    classes: Sequence[str]

    @classmethod
    def one_class_each(
        cls, boxes: Boxes, scores: np.ndarray, indices: np.ndarray, classes: Sequence[str]
    ) -> Detections:
        """For a detector that gives a box one class, by its index, and one score."""
        return cls(boxes, scores[:, None] * (indices[:, None] == np.arange(len(classes))), scores, classes)

    @classmethod
    def joined(cls, parts: Sequence[Detections], classes: Sequence[str]) -> Detections:
        """The boxes of several detectors, whose classes are all among `classes`."""
        probabilities = [
            part.probabilities
            if part.classes == classes
            else part.probabilities @ np.equal.outer(part.classes, classes)
            for part in parts
        ]
        boxes, objectness = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("boxes", "objectness")
        )
        return cls(boxes, np.concatenate(probabilities), objectness, classes)

    @property
    def scores(self) -> np.ndarray:
        return self.probabilities.max(1)

    @property
    def labels(self) -> np.ndarray:
        """The name of each box's likeliest class."""
        return np.array(self.classes)[self.probabilities.argmax(1)]

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: np.ndarray) -> Detections:
        return Detections(self.boxes[rows], self.probabilities[rows], self.objectness[rows], self.classes)

    def without(self, hidden: np.ndarray) -> Detections:
        """The same boxes, with no probability left on the classes that are True in `hidden`."""
        probabilities = self.probabilities * ~hidden
        return replace(self, probabilities=probabilities, objectness=np.minimum(self.objectness, probabilities.sum(1)))


@dataclass(frozen=True)
class Resolution:
    """The size at which a detector sees frames. By default it is the one that it was trained at."""

    enlarge: float = 1.0
    """A factor on each side."""
    pixels: int | None = None
    """An area instead, for a detector that works at any scale."""


class Detector(Protocol):
    classes: list[str]
    thresholds: np.ndarray
    """For each class, the score from which a detection is to be trusted."""
    batch: int
    """How many frames it would like at once."""

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Detect in one or more RGB images of one size."""


def find_class(wanted: str, classes: Iterable[str], owner: str) -> str:
    """The class as its owner spells it."""
    spellings = {name.casefold(): name for name in classes if name != "N/A"}  # COCO's unused ids
    if (key := wanted.strip().casefold()) in spellings:
        return spellings[key]
    nearest = ", ".join(spellings[name] for name in difflib.get_close_matches(key, spellings, cutoff=0))
    raise TrackmineError(f"{owner} has no class {wanted!r}" + (f"; the nearest are {nearest}" if nearest else ""))
