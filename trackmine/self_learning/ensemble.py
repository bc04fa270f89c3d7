"""The Ensemble of Instance Trackers: Figure 2a. Boxes are in cells."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from trackmine.geometry.boxes import Boxes, iou, iou_matrix, share_inside, sizes
from trackmine.schemas.settings.self_learning import LearningSettings
from trackmine.self_learning.objective import RunningMean, Samples
from trackmine.self_learning.tuning import self_tuned
from trackmine.self_learning.windows import CellMap, Shape, distinct

CANDIDATES = 64  # windows that an instance's detector puts forward in each frame
HARD_NEGATIVES = 32
RANDOM_NEGATIVES = 48
FIRST_MARGIN = 4.0  # logits between a new seed and its random negatives, which any faint model would rank below it
MATCH = 0.4  # IoU at which a window is on an object
SAME = 0.6  # IoU at which two boxes say the same
TOUCH = 0.25  # IoU at which a window is too much on another object to be a negative
MAX_DOUBTS = 2
MAX_INSTANCES = 12  # bounds the time and the memory of a frame


@dataclass
class Instance:
    box: Boxes
    model: np.ndarray
    """Where descent goes on from."""
    average: RunningMean
    """Of its models in all frames so far: the detector that tracks it."""
    confidence: float
    """The best score that the oracle gave it."""
    doubts: int = 0
    """The oracle's latest looks in a row that did not find it."""


@dataclass
class Ensemble:
    settings: LearningSettings
    mean: RunningMean
    instances: list[Instance] = field(default_factory=list)

    @property
    def boxes(self) -> Boxes:
        return np.array([instance.box for instance in self.instances]).reshape(-1, 4)

    def enrol(self, cells: CellMap, seed: Boxes, score: float, spared: Boxes, chance: np.random.Generator) -> bool:
        """Start a tracker from the mean, against random negatives, unless the seed has one or there is no room."""
        if len(self.instances) >= MAX_INSTANCES or (iou(seed, self.boxes) > MATCH).any():
            return False
        corners = chance.random((RANDOM_NEGATIVES, 2)) * (cells.size - sizes(seed))
        negatives = clear_of(np.hstack([corners, corners + sizes(seed)]), np.vstack([seed, self.boxes, spared]))
        samples = Samples(cells.describe(np.vstack([seed, negatives])))
        model = self_tuned(self._anchor, samples, self._anchor, len(self.instances) + 1, FIRST_MARGIN)
        self.instances.append(Instance(seed, model, RunningMean(model.astype(np.float64), 1), score))
        return True

    def learn(self, cells: CellMap, shapes: list[Shape], spared: Boxes) -> None:
        """Find each instance near its box, drop the lost, and update the others and their mean.

        There is no teleportation and no cloning, so an instance's other detections are false, unless they are on
        another instance or on a `spared` box.
        """
        found: list[tuple[Instance, Boxes]] = []
        for instance in self.instances:
            candidates, _ = cells.peaks(instance.average.model.astype(np.float32), shapes, CANDIDATES)
            overlaps = iou(instance.box, candidates)
            if overlaps.max(initial=0) < MATCH or share_inside(instance.box, np.array([0, 0, *cells.size])) < 0.5:
                continue
            if not self.settings.refine:  # with it, the oracle's box carried by flow is tighter than any window
                instance.box = candidates[overlaps.argmax()]
            if all(iou(instance.box, elder.box) < SAME for elder, _ in found):
                found.append((instance, candidates[distinct(candidates, SAME)][:HARD_NEGATIVES]))
        self.instances = [instance for instance, _ in found]
        for instance, candidates in found:
            negatives = hard_negatives(candidates, instance.box, np.vstack([self.boxes, spared]))
            samples = Samples(cells.describe(np.vstack([instance.box, negatives])))
            instance.model = self_tuned(instance.model, samples, self._anchor, len(found), self.settings.margin)
            instance.average = instance.average.including([instance.model])
        self.mean = self.mean.including([instance.model for instance in self.instances])

    def correct(self, boxes: Boxes, scores: np.ndarray, trusted: float) -> None:
        """Past the paper: give instances the oracle's boxes, and drop those that it no longer stands by."""
        overlaps = iou_matrix(self.boxes, boxes)
        for instance in self.instances:
            instance.doubts += 1
        for row, column in zip(*linear_sum_assignment(-overlaps * (overlaps > MATCH) * scores), strict=True):
            if overlaps[row, column] > MATCH:
                instance = self.instances[row]
                instance.box, instance.doubts = boxes[column], 0
                instance.confidence = max(instance.confidence, float(scores[column]))
        self.instances = [each for each in self.instances if each.doubts < MAX_DOUBTS and each.confidence >= trusted]

    @property
    def _anchor(self) -> np.ndarray:
        """Independent trackers start from zero, and are pulled towards it."""
        return (self.mean.model * self.settings.joint).astype(np.float32)


def hard_negatives(candidates: Boxes, own: Boxes, objects: Boxes) -> Boxes:
    """A detector's windows that miss its own object and are on no other: what is not Ann's car may still be a car."""
    return clear_of(candidates[iou(own, candidates) < MATCH], objects[iou(own, objects) < SAME])


def clear_of(windows: Boxes, objects: Boxes) -> Boxes:
    return windows[iou_matrix(windows, objects).max(1, initial=0) < TOUCH]
