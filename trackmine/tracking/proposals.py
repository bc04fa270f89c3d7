"""Class-agnostic proposals: the segmenter is asked about whatever nothing explains yet."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from trackmine.geometry import masks
from trackmine.geometry.boxes import Boxes, clip, iou_matrix, sizes, suppress
from trackmine.models.segmenter import BATCH, STRIDE, Answers, EncodedImage
from trackmine.tracking.background import Background, find_background
from trackmine.tracking.views import View

MIN_QUALITY = 0.6  # the IoU that the segmenter must expect of a mask
MIN_SIDE, MIN_LENGTH = 6, 18  # pixels
COMFORTABLE_SIZE = 48  # pixels; smaller things rank lower, being harder to follow and to recognise
MASK_SIDE = 128  # the most pixels that a mask keeps along its box
DUPLICATE_IOU = 0.7
MAX_ON_KNOWN = 0.4  # of a mask
SPACING = 4  # logits between prompts


@dataclass(frozen=True)
class Proposal:
    box: np.ndarray
    mask: np.ndarray
    score: float


def outline(encoded: EncodedImage, boxes: Boxes) -> list[np.ndarray]:
    """The mask of the object in each box."""
    if not len(boxes):
        return []
    answers = encoded.in_boxes(boxes)
    return [answers.mask(prompt, 0, box, _mask_size(box)) for prompt, box in enumerate(boxes)]


def propose(view: View, encoded: EncodedImage, known: list[Proposal], prompts: int, least: float) -> list[Proposal]:
    """Masks that are neither background nor parts of known objects, best first."""
    background = find_background(view, encoded)
    on_known = np.zeros(view.ignore.shape, bool)
    for each in known:
        masks.paint(on_known, each.box * view.shrink, masks.convex_hull(each.mask))
    found = [
        proposal
        for answers, points in _explore(view, encoded, background, on_known, prompts)
        for proposal in _read(answers, points, view, least)
    ]
    found.sort(key=lambda proposal: -proposal.score)
    boxes = np.array([proposal.box for proposal in found]).reshape(-1, 4)
    return [
        proposal
        for proposal in (found[index] for index in suppress(iou_matrix(boxes, boxes) > DUPLICATE_IOU))
        if masks.values_under(on_known, proposal.box * view.shrink, proposal.mask).mean() <= MAX_ON_KNOWN
        and not background.rules_out(view, proposal.box, proposal.mask)
    ]


def _explore(
    view: View, encoded: EncodedImage, background: Background, on_known: np.ndarray, prompts: int
) -> Iterator[tuple[Answers, np.ndarray]]:
    """Ask in rounds, each time in the middle of the largest patches that no answer has covered.

    One point on a wall covers the wall and leaves its windows, so that later points fall on them.
    """
    size = (-(-view.size[0] // STRIDE), -(-view.size[1] // STRIDE))
    settled = on_known | view.ignore | background.sky | (background.ground & (background.measured | _is_plain(view)))
    unexplained = (~masks.resize(settled, *size)).astype(np.uint8)
    cut_off: list[np.ndarray] = []
    for _ in range(prompts // BATCH - 1):
        points = _spread_points(unexplained)
        if not len(points):
            break
        answers = encoded.at_points(points)
        for prompt, point in enumerate(points):
            x, y = (answers.origins[prompt] // STRIDE).astype(int)
            sure = [reading for reading in (1, 2, 3) if answers.quality[prompt, reading] > MIN_QUALITY] or [1]
            covered = min((answers.logits[prompt, reading] > 0 for reading in sure), key=np.count_nonzero)
            window = unexplained[y : y + len(covered), x : x + len(covered)]
            window[covered[: window.shape[0], : window.shape[1]]] = 0
            if covered.mean() > 0.2:
                cut_off.append(point)
        yield answers, points
    if cut_off:  # what overflowed its window may be a whole object in a larger one
        points = np.array(cut_off[:BATCH])
        yield encoded.at_points(points, level=1), points


def _spread_points(unexplained: np.ndarray) -> np.ndarray:
    """Up to a batch of points, each deep in an unexplained patch. Their own places are struck out."""
    room = cv2.distanceTransform(np.pad(unexplained, 1), cv2.DIST_L2, cv2.DIST_MASK_3)[1:-1, 1:-1].copy()
    points = []
    for _ in range(BATCH):
        _, depth, _, place = cv2.minMaxLoc(room)
        if depth < 1:
            break
        points.append(place)
        cv2.circle(room, place, round(max(1.5 * depth, 3 * SPACING)), 0, cv2.FILLED)
        cv2.circle(unexplained, place, SPACING // 2, 0, cv2.FILLED)
    return (np.array(points, float).reshape(-1, 2) + 0.5) * STRIDE


def _is_plain(view: View) -> np.ndarray:
    grey = cv2.cvtColor(view.small, cv2.COLOR_RGB2GRAY)
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < 80


def _read(answers: Answers, points: np.ndarray, view: View, least: float) -> Iterator[Proposal]:
    """Each sure mask that its window holds whole, as the one connected piece at its point."""
    for prompt, reading in np.argwhere(answers.quality[:, 1:] > max(MIN_QUALITY, least)) + np.array([0, 1]):
        logits, stride, origin = answers.logits[prompt, reading], answers.strides[prompt], answers.origins[prompt]
        count, _, pieces, _ = cv2.connectedComponentsWithStats((logits > 0).astype(np.uint8))
        if count < 2:
            continue
        x, y, width, height, _ = pieces[1 + pieces[1:, cv2.CC_STAT_AREA].argmax()]
        cells = np.array([x, y, x + width, y + height])
        box = clip(cells * stride + np.tile(origin, 2), *view.size)
        at_window_edge = np.concatenate([cells[:2] == 0, cells[2:] == len(logits)])
        at_image_edge = box == (0, 0, *view.size)
        if (at_window_edge & ~at_image_edge).any() or sizes(box).min() < MIN_SIDE or sizes(box).max() < MIN_LENGTH:
            continue
        mask = answers.mask(prompt, reading, box, _mask_size(box))
        if not mask.any():
            continue
        stability = np.count_nonzero(logits > 1) / np.count_nonzero(logits > -1)
        size = min(1.0, float(np.sqrt(sizes(box).prod())) / COMFORTABLE_SIZE)
        score = answers.quality[prompt, reading] * (stability * masks.solidity(mask) * size) ** 0.5
        score *= 0.85 if at_image_edge.any() else 1
        if score >= least:
            yield Proposal(box, mask, float(score))


def _mask_size(box: np.ndarray) -> tuple[int, int]:
    width, height = np.clip(np.round(sizes(box)), 1, MASK_SIDE).astype(int)
    return int(width), int(height)
