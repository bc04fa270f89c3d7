"""Class-agnostic proposals: the segmenter is asked about whatever nothing explains yet."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress

import numpy as np

from trackmine.geometry import masks
from trackmine.geometry.boxes import Boxes, iou, iou_matrix, sizes, suppress
from trackmine.models.proposer import EncodedImage, MaskPredictions
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.tracking.exemplars import Scored, raised
from trackmine.tracking.height_zones import height_zones
from trackmine.tracking.objectness import Objectness
from trackmine.tracking.prompts import choose_points
from trackmine.tracking.scenes import View
from trackmine.tracking.segments import Segment, find_segments, mask_size
from trackmine.tracking.wholes import without_parts

LARGE_PROMPTS = 16  # at each coarse level
LARGE, MAX_SHARPENED = 170, 4  # pixels; masks on one keyframe
ROUND = 32  # prompts at the finest level
MIN_YIELD = 6  # new objects in a round, for another to be worth its cost
# A few pixels say little about what they show, so a proposal shorter than this must score up to so much more.
CLEAR_LENGTH, TINY_MARGIN = 64, 0.35
MIN_CERTAINTY, MIN_ROUGH_CERTAINTY = 0.5, 0.3
DUPLICATE_IOU = 0.7
MAX_ON_KNOWN, MAX_IGNORED = 0.4, 0.4  # of a mask


@dataclass(frozen=True)
class Proposal:
    box: np.ndarray
    mask: np.ndarray
    score: float


def segment_boxes(encoded: EncodedImage, boxes: Boxes) -> list[np.ndarray]:
    """Segment the object in each box."""
    return encoded.in_boxes(boxes.reshape(-1, 4), [mask_size(box) for box in boxes])


def propose(
    view: View,
    encoded: EncodedImage,
    known: list[Proposal],
    objectness: Objectness,
    settings: MiningSettings,
    dropped: Counter[str],
) -> tuple[list[Proposal], bool]:
    """Propose whole objects that are not known ones, best first, for as long as new prompts keep finding enough.

    Also tell whether `prompts` ran out before that. `dropped` counts the likely masks that each rule leaves out.
    """
    on_known, zones = np.zeros(view.ignore.shape, bool), height_zones(view)
    for each in known:
        masks.paint(on_known, each.box * view.shrink, each.mask)
    settled, mean = on_known | view.ignore | (zones[0] if zones else False), encoded.embedding(0).mean((0, 1))
    found: list[Scored] = []

    def lies_on(zone: np.ndarray, most: float, segment: Segment) -> bool:
        return bool(masks.values_under(zone, segment.box * view.shrink, segment.mask).mean() > most)

    def candidates(predictions: MaskPredictions, certainty: float = MIN_CERTAINTY) -> list[Scored]:
        """A mask on a known object is its part, unless an exemplar says otherwise: two nuts may pass for a toilet."""
        segments = find_segments(predictions, view.size, certainty)
        own = list(zip(segments, objectness(segments).tolist(), strict=True))
        masked = [lies_on(view.ignore, MAX_IGNORED, each) for each in segments]
        parts = [lies_on(on_known, MAX_ON_KNOWN, each) for each in segments]
        dropped["masks on a masked part of the picture"] += sum(map(is_likely, compress(own, masked)))
        scored = raised(
            [(each, score * (not part)) for (each, score), part in zip(own, parts, strict=True)], found, mean
        )
        dropped["masks that are part of a known or moving object"] += sum(
            is_likely(before) and not is_likely(after) for before, after in zip(own, scored, strict=True)
        )
        return [pair for pair, is_masked in zip(scored, masked, strict=True) if is_likely(pair) and not is_masked]

    def is_likely(pair: Scored) -> bool:
        return bool(
            pair[1] >= settings.min_proposal + TINY_MARGIN * max(0, 1 - sizes(pair[0].box).max() / CLEAR_LENGTH)
        )

    count = min(LARGE_PROMPTS, settings.prompts // 8)
    large = [choose_points(view, encoded, objectness, level, settled, count) for level in (1, 2)]
    if len(points := np.vstack(large)):
        coarse = encoded.at_points(points, np.repeat((1, 2), [len(each) for each in large]))
        # A coarse level's masks are rough. Their boxes prompt for sharp ones, which also close a hollow shape.
        rough = [pair for pair in candidates(coarse, MIN_ROUGH_CERTAINTY) if sizes(pair[0].box).max() > LARGE]
        boxes = np.array([each.box for each, _ in _distinct(rough)[:MAX_SHARPENED]]).reshape(-1, 4)
        found = candidates(encoded.at_large_boxes(boxes)) if len(boxes) else []
        found += [pair for pair in candidates(coarse) if iou(pair[0].box, boxes).max(initial=0) <= DUPLICATE_IOU]
        found = _distinct(found)
    points = choose_points(view, encoded, objectness, 0, settled, settings.prompts)
    cut_short = len(points) == settings.prompts > 0
    for start in range(0, len(points), ROUND):
        before = _count(found, settings.min_objectness)
        found = _distinct(found + candidates(encoded.at_points(points[start : start + ROUND])))
        if _count(found, settings.min_objectness) - before < MIN_YIELD:
            cut_short = False
            break
    whole = without_parts([each for each, _ in found], np.array([score for _, score in found]))
    dropped["masks that are part of a likelier mask, or a rough copy of one"] += int(np.sum(~whole))
    return [Proposal(each.box, each.mask, score) for each, score in compress(found, whole)], cut_short


def _count(found: list[Scored], least: float) -> int:
    return sum(score >= least for _, score in found)


def _distinct(found: list[Scored]) -> list[Scored]:
    found = sorted(found, key=lambda pair: -pair[1])
    boxes = np.array([each.box for each, _ in found]).reshape(-1, 4)
    return [found[index] for index in suppress(iou_matrix(boxes, boxes) > DUPLICATE_IOU)]
