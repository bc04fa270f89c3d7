"""What a still camera's view holds that the oracle has not yet seen in another."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.geometry.boxes import Boxes, clip, iou_matrix, sizes
from trackmine.tracking.blobs import colour_difference, denoised
from trackmine.tracking.scenes import View

MIN_CHANGE = 16  # grey levels
SAME, HIDDEN = 0.05, 0.35  # of a box's pixels may differ: for any object; for one that kept its place in two views
SAME_PLACE = 0.9  # IoU
TOUCHED = 0.15  # of the box of an object that has moved must be new, for it to be still about there
CONTEXT = 0.15  # of the objects' length, on each side of a region
MIN_LENGTH = 16  # pixels. A shorter change is no object that a detector would know.


@dataclass(frozen=True)
class Changes:
    regions: Boxes
    """Whole pixels of the view that are like none of the others, with the objects that they touch and some context."""
    repeated: Detections
    """What was detected in the others, where this view is the same."""
    length: float
    """In pixels, of the smaller ones among the trusted objects that have moved. 0 if there is none."""


def find_changes(view: View, seen: Sequence[tuple[View, Detections]], trusted: float) -> Changes:
    """Compare a view with others, in which the oracle's detections are known. The nearest in time comes first."""
    picture = denoised(view.small)
    differing = [colour_difference(picture, denoised(other.small)) > MIN_CHANGE for other, _ in seen]
    new = cv2.morphologyEx((np.all(differing, 0) & ~view.ignore).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2)))
    found = Detections.joined([own for _, own in seen], seen[0][1].classes)
    shares = np.concatenate(
        [_shares(mask, own.boxes * view.shrink) for mask, (_, own) in zip(differing, seen, strict=True)]
    )
    sources = np.repeat(np.arange(len(seen)), [len(own) for _, own in seen])
    stays = ((iou_matrix(found.boxes, found.boxes) > SAME_PLACE) & np.not_equal.outer(sources, sources)).any(1)
    same = shares < np.where(stays, HIDDEN, SAME)
    moved = found.boxes[~same & (found.objectness >= trusted)]
    length = float(np.percentile(sizes(moved).max(1), 25)) if len(moved) else 0.0
    boxes = _bounds(cv2.morphologyEx(new, cv2.MORPH_CLOSE, np.ones((5, 5)))) / view.shrink
    touched = moved[_shares(new, moved * view.shrink) > TOUCHED]
    boxes = np.vstack([boxes[sizes(boxes).max(1) >= MIN_LENGTH], touched])
    regions = _merged(boxes + max(CONTEXT * length, MIN_LENGTH / 2) * np.array([-1, -1, 1, 1]), view.size)
    return Changes(regions, found[same], length)


def _shares(mask: np.ndarray, boxes: Boxes) -> np.ndarray:
    return np.array([mask[masks.pixel_bounds(box, *mask.shape[::-1])].mean() for box in boxes])


def _bounds(mask: np.ndarray) -> Boxes:
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.array([(x, y, x + w, y + h) for x, y, w, h in map(cv2.boundingRect, outlines)], int).reshape(-1, 4)


def _merged(boxes: Boxes, size: tuple[int, int]) -> Boxes:
    """Replace boxes that overlap by one around them, until none do."""
    canvas = np.zeros(size[::-1], np.uint8)
    while True:
        for x1, y1, x2, y2 in clip(boxes, *size).round().astype(int):
            canvas[y1:y2, x1:x2] = 1
        if len(merged := _bounds(canvas)) == len(boxes):
            return merged
        boxes = merged
