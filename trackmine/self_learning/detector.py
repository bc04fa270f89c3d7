"""The adapted detector. It needs no oracle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from trackmine.geometry.boxes import areas, clip
from trackmine.models.detector import Found
from trackmine.self_learning.ensemble import SAME
from trackmine.self_learning.features import Features
from trackmine.self_learning.refinement import moved_by
from trackmine.self_learning.windows import Shape, distinct

PROPOSALS = 200
MAX_OVERLAP = 0.3  # IoU of two windows that are kept
MAX_TIGHT_OVERLAP = 0.45  # of two tightened boxes, which have gathered on their objects
MAX_OFFSET = 1.0


@dataclass
class AdaptedDetector:
    label: str
    features: Features
    mean: np.ndarray
    shapes: list[Shape]
    refinement: np.ndarray | None
    batch: int = 1

    @property
    def classes(self) -> list[str]:
        return [self.label]

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [self._find(image) for image in images]

    def _find(self, image: np.ndarray) -> Found:
        resized, to_cells = self.features.resize(image)
        cells = self.features.cells(resized)
        boxes, logits = cells.peaks(self.mean, self.shapes, PROPOSALS)
        if self.refinement is not None:
            windows = boxes[distinct(boxes, SAME)]
            boxes = moved_by((cells.describe(windows) @ self.refinement[:, :4]).clip(-MAX_OFFSET, MAX_OFFSET), windows)
            logits = cells.describe(boxes) @ self.refinement[:, 4]
        order = np.argsort(-logits)
        kept = order[distinct(boxes[order], MAX_OVERLAP if self.refinement is None else MAX_TIGHT_OVERLAP)]
        boxes = clip(boxes[kept] / to_cells, image.shape[1], image.shape[0])
        return Found(boxes, expit(logits[kept]), np.full(len(kept), self.label))[areas(boxes) > 0]
