"""Measures what the online tracker needs to know of a frame's detections, beside their boxes."""

import cv2
import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry.box_motion import move_boxes
from trackmine.geometry.boxes import centres, iou_matrix, sizes, suppress
from trackmine.geometry.flow import Flow, continuity, flow_both_ways, flow_image
from trackmine.geometry.masks import pixel_bounds
from trackmine.schemas.arrays import Array
from trackmine.schemas.recordings import Record
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.tracking.appearance import colour_stripes

WEAKEST = 0.5  # of its class's threshold: the lowest score that may be part of a track
BRIDGED_SECONDS = 0.65  # the longest that an object may go unseen, where the gap is to be filled by interpolation
DUPLICATE_IOU = 0.7
DESCRIPTOR_SIDE = 6  # cells of mean colour across a box
_MIN_CONTINUITY = MiningSettings().min_continuity


class DetectedFrame(Record):
    """One frame's detections, down to a fraction of the trusted score. Each array has a row for each."""

    number: int
    time: float
    continues: bool
    """False on the first frame of a scene."""
    size: tuple[float, float] = (np.inf, np.inf)
    """Width and height, where they are known."""
    boxes: Array
    scores: Array
    labels: Array
    """Indices of classes."""
    flow: Array
    """How far each has moved since the frame before, in x and y, by optical flow."""
    descriptors: Array

    @property
    def stripes(self) -> np.ndarray:
        return colour_stripes(self.descriptors.reshape(-1, DESCRIPTOR_SIDE, DESCRIPTOR_SIDE, 3)[:, :, 1:-1])


class CueMeter:
    """Takes one sequence's frames in order, as RGB at their full size."""

    def __init__(self, thresholds: np.ndarray, patience: float) -> None:
        """`patience` is the tracker's."""
        self._thresholds, self._patience = thresholds, patience
        self._before, self._last_found = np.zeros((0, 0), np.uint8), np.nan

    def skip(self, image: np.ndarray) -> None:
        """Take in a frame only as the one before the next."""
        self._before = flow_image(image)

    def __call__(self, number: int, time: float, image: np.ndarray, found: Detections) -> DetectedFrame:
        found, size = _candidates(found, self._thresholds), (image.shape[1], image.shape[0])
        before, self._before = self._before, flow_image(image)
        self._last_found = time if len(found) or np.isnan(self._last_found) else self._last_found
        # With no track left that a cut would end, as in most of an archive, the flow is not worth its cost.
        is_idle = time - self._last_found > self._patience and before.shape == self._before.shape
        backward = None if is_idle else _flow_back(before, self._before)
        earlier = found.boxes if backward is None else move_boxes(found.boxes, backward, size)
        patches = [image[pixel_bounds(box, *size)] for box in found.boxes]
        cells = [cv2.resize(patch, (DESCRIPTOR_SIDE,) * 2, interpolation=cv2.INTER_AREA) for patch in patches]
        return DetectedFrame(
            number=number,
            time=time,
            continues=is_idle or backward is not None,
            size=size,
            boxes=found.boxes.astype(np.float32),
            scores=found.scores.astype(np.float32),
            labels=found.probabilities.argmax(1).astype(np.int32),
            flow=(centres(found.boxes) - centres(earlier)).astype(np.float32),
            descriptors=np.array(cells, np.uint8).reshape(len(found), 3 * DESCRIPTOR_SIDE**2),
        )


def _flow_back(before: np.ndarray, grey: np.ndarray) -> Flow | None:
    """None if the frame before is of another scene."""
    if before.shape != grey.shape:
        return None
    forward, backward = flow_both_ways(before, grey)
    return backward if continuity(before, grey, forward, np.ones(grey.shape, bool)) >= _MIN_CONTINUITY else None


def _candidates(found: Detections, thresholds: np.ndarray) -> Detections:
    """Keep one detection of each object that may be real. Scores count relative to their class's threshold."""
    strength = found.scores / np.maximum(thresholds[found.probabilities.argmax(1)], 1e-9)
    order = np.argsort(-strength, kind="stable")
    found = found[order[((strength >= WEAKEST) & (sizes(found.boxes).min(1) >= 1))[order]]]
    return found[np.array(suppress(iou_matrix(found.boxes, found.boxes) > DUPLICATE_IOU), int)]
