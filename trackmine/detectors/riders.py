"""Cyclists, from a detector's people and bicycles."""

from collections.abc import Sequence

import numpy as np

from trackmine.detectors.protocol import Detections, Detector
from trackmine.geometry.boxes import Boxes, centres, iou_matrix, sizes, suppress

RULE_FILE = "riders.json"
"""A model's folder has it if the model reports cyclists by this rule."""
PERSON, BICYCLE, CYCLIST = "person", "bicycle", "cyclist"
REACH = 1.0  # metres, as in the paper
PERSON_HEIGHT = 1.7  # metres: the ruler with which offsets in the image are read
_MIN_SCORE = 0.05
_SAME_IOU = 0.5


def sits_on(people: Boxes, bicycles: Boxes) -> np.ndarray:
    """Whether a bicycle is at a person's feet and of a fitting size, and so at the same distance. They broadcast."""
    metres = PERSON_HEIGHT / np.maximum(sizes(people)[..., 1], 1)
    across, below = (centres(people) - centres(bicycles))[..., 0] * metres, (bicycles - people)[..., 3] * metres
    astride = (people[..., 1] < bicycles[..., 1]) & (people[..., 3] > bicycles[..., 1])
    return (
        astride
        & (np.abs(across) < REACH)
        & (below >= -0.3)
        & (below <= REACH)
        & (sizes(bicycles)[..., 1] * metres > 0.5)
    )


class WithCyclists:
    """Adds a box around each person and the bicycle under them. Both are still reported on their own."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self.batch = detector, detector.batch
        self.classes = [*detector.classes, CYCLIST]
        self.thresholds = np.append(detector.thresholds, detector.thresholds[detector.classes.index(BICYCLE)])

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return [Detections.joined([found, cyclists(found)], self.classes) for found in self._detector(images)]


def cyclists(found: Detections) -> Detections:
    """Pair people with the bicycles under them, the surest first."""
    people, bicycles = (found[(found.labels == name) & (found.scores >= _MIN_SCORE)] for name in (PERSON, BICYCLE))
    rows, columns = np.nonzero(sits_on(people.boxes[:, None], bicycles.boxes[None]))
    rider, ridden = people.boxes[rows], bicycles.boxes[columns]
    boxes = np.hstack([np.minimum(rider, ridden)[:, :2], np.maximum(rider, ridden)[:, 2:]])
    # A rider is over the middle of the bicycle; a passer-by seldom is.
    offset = np.abs(centres(rider) - centres(ridden))[:, 0] * PERSON_HEIGHT / sizes(rider)[:, 1] / REACH
    scores = np.sqrt(people.scores[rows] * bicycles.scores[columns]) * (1 - offset**2)
    order = np.argsort(-scores, kind="stable")
    shared = (rows[:, None] == rows) | (columns[:, None] == columns) | (iou_matrix(boxes, boxes) > _SAME_IOU)
    kept = order[suppress(shared[order][:, order])]
    return Detections.one_class_each(boxes[kept], scores[kept], np.zeros(len(kept), int), [CYCLIST])
