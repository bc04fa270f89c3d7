"""Turns the oracle's output and the proposals on a keyframe into the tracker's detections."""

import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.geometry.boxes import iou_matrix, sizes, suppress
from trackmine.schemas.tracks import Detection
from trackmine.tracking.appearance import describe_boxes, on_object
from trackmine.tracking.positions import locate
from trackmine.tracking.proposals import Proposal
from trackmine.tracking.scenes import View

DUPLICATE_IOU = 0.65
ANY_CLASS_DUPLICATE_IOU = 0.8  # a rider and a bicycle overlap less; a van seen as a car and a truck, more
MIN_CLASS = 0.05  # the least probability that is remembered
MIN_SIDE = 4  # pixels
MAX_IGNORED = 0.6  # of a box


def usable(output: Detections, view: View, least: float) -> Detections:
    """Keep the detections that are likely enough to be some object, and not on an ignored part of the image."""
    found = output[(output.objectness >= least) & (sizes(output.boxes).min(1) >= MIN_SIDE)]
    height, width = view.ignore.shape
    ignored = [view.ignore[masks.pixel_bounds(box, width, height)].mean() for box in found.boxes * view.shrink]
    return found[np.array(ignored) <= MAX_IGNORED]


def oracle_detections(output: Detections, classes: list[str], view: View, least: float) -> list[Detection]:
    found = usable(output, view, least)
    found = found[np.argsort(-found.objectness, kind="stable")]
    overlap, likely = iou_matrix(found.boxes, found.boxes), found.probabilities > 0.2
    found = found[
        np.array(suppress(overlap > np.where(likely @ likely.T, DUPLICATE_IOU, ANY_CLASS_DUPLICATE_IOU)), int)
    ]
    return [
        Detection(view.time, box, float(score), True, _likeliest(row, classes), descriptor, locate(view, box, None))
        for box, score, row, descriptor in zip(
            found.boxes, found.objectness, found.probabilities, describe_boxes(view, found.boxes), strict=True
        )
    ]


def proposal_detections(proposals: list[Proposal], view: View) -> list[Detection]:
    boxes, detections = np.array([each.box for each in proposals]).reshape(-1, 4), []
    for each, descriptor in zip(proposals, describe_boxes(view, boxes), strict=True):
        appearance, position = on_object(descriptor, each.mask), locate(view, each.box, each.mask)
        detections.append(Detection(view.time, each.box, each.score, False, {}, appearance, position, each.mask))
    return detections


def _likeliest(probabilities: np.ndarray, classes: list[str]) -> dict[str, float]:
    return {classes[index]: float(probabilities[index]) for index in np.flatnonzero(probabilities >= MIN_CLASS)}
