"""Class-agnostic proposals: the segmenter is asked about whatever nothing explains yet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from trackmine.geometry import masks
from trackmine.geometry.boxes import Boxes, clip, iou_matrix, sizes, suppress
from trackmine.models.proposer import CELL, EncodedImage, MaskPredictions
from trackmine.tracking.background import find_background
from trackmine.tracking.views import View

LARGE_SHARE = 16  # one prompt in so many is for objects too large for the finest window
MIN_SIDE = 6  # pixels
MIN_LENGTH = (18, 120)  # pixels, at each level of window
COMFORTABLE_SIZE = 56  # pixels; smaller things rank lower, being harder to follow and to recognise
LARGE_SIZE = 160  # pixels; larger things rank lower, being mostly walls and trees
STANDING = 0.25  # of the score is for standing on the ground, as bins and bollards do and wall panels do not
AT_EDGE = 0.85  # multiplies the score of what the image cuts off
MASK_SIDE = 128  # the most pixels that a mask keeps along its box
DUPLICATE_IOU = 0.7
MAX_ON_KNOWN = 0.4  # of a mask
NEAR, FAR = 0.8, 4.0  # cells: the widths of a centre and of its surround
REACH = 3  # cells over which one prompt stands for others
SAME_THING = 0.45  # the cosine at which a nearby cell would give the same masks


@dataclass(frozen=True)
class Proposal:
    box: np.ndarray
    mask: np.ndarray
    score: float


@dataclass(frozen=True)
class _Candidate:
    """A proposal whose mask is not yet worth drawing."""

    box: np.ndarray
    score: float
    predictions: MaskPredictions
    prompt: int
    mask_index: int

    def proposal(self) -> Proposal:
        return Proposal(
            self.box, self.predictions.mask(self.prompt, self.mask_index, self.box, _mask_size(self.box)), self.score
        )


def segment_boxes(encoded: EncodedImage, boxes: Boxes) -> list[np.ndarray]:
    """Segment the object in each box."""
    return encoded.in_boxes(boxes.reshape(-1, 4), [_mask_size(box) for box in boxes])


def propose(view: View, encoded: EncodedImage, known: list[Proposal], prompts: int, least: float) -> list[Proposal]:
    """Propose masks that are neither background nor parts of known objects, best first."""
    background = find_background(view, encoded)
    on_known = np.zeros(view.ignore.shape, bool)
    for each in known:
        masks.paint(on_known, each.box * view.shrink, masks.convex_hull(each.mask))
    settled = on_known | view.ignore | background.sky | (background.ground & (background.measured | _is_plain(view)))
    large = prompts // LARGE_SHARE
    found = [
        proposal
        for level, count in ((0, prompts - large), (1, large))
        if len(points := _points(view, encoded, level, settled, count))
        for proposal in _candidates(encoded.at_points(points, level), view, least, MIN_LENGTH[level])
    ]
    found.sort(key=lambda proposal: -proposal.score)
    boxes = np.array([proposal.box for proposal in found]).reshape(-1, 4)
    distinct = [found[index].proposal() for index in suppress(iou_matrix(boxes, boxes) > DUPLICATE_IOU)]
    kept = [
        replace(each, score=each.score * (1 - STANDING * (1 - background.standing(view, each.box))))
        for each in distinct
        if each.mask.any()
        and masks.values_under(on_known, each.box * view.shrink, each.mask).mean() <= MAX_ON_KNOWN
        and not background.rules_out(view, each.box, each.mask)
    ]
    return sorted(kept, key=lambda each: -each.score)


def _points(view: View, encoded: EncodedImage, level: int, settled: np.ndarray, count: int) -> np.ndarray:
    side = CELL * 2**level
    columns, rows = (-(-length // side) for length in view.size)
    free = cv2.resize(settled.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA) < 0.85
    cells = _choose_cells(encoded.embedding(level)[:rows, :columns], free, count)
    return _aim(cells, side * view.shrink[0], view.small, settled) / view.shrink[:2]


def _choose_cells(embedding: np.ndarray, free: np.ndarray, count: int) -> np.ndarray:
    """Choose up to `count` (column, row) cells, those that stand out most first, and about one on each thing.

    `embedding` is the segmenter's own, (rows, columns, channels). 256 such prompts find as much as a grid of 350.
    """
    features = embedding - embedding.mean((0, 1))
    features /= np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-6)
    contrast = np.linalg.norm(_blur(features, NEAR) - _blur(features, FAR), axis=-1)
    free, chosen = free.copy(), list[tuple[int, int]]()
    for row, column in zip(*np.unravel_index(np.argsort(-contrast, None, "stable"), free.shape), strict=True):
        if free[row, column] and len(chosen) < count:
            chosen.append((column, row))
            around = np.s_[max(0, row - REACH) : row + REACH + 1, max(0, column - REACH) : column + REACH + 1]
            free[around] &= features[around] @ features[row, column] < SAME_THING
    return np.array(chosen).reshape(-1, 2)


def _blur(features: np.ndarray, width: float) -> np.ndarray:
    groups = np.array_split(features, -(-features.shape[-1] // 64), -1)  # OpenCV limits an image's channels
    return np.dstack([cv2.GaussianBlur(np.ascontiguousarray(group), (0, 0), width) for group in groups])


def _aim(cells: np.ndarray, side: float, image: np.ndarray, settled: np.ndarray) -> np.ndarray:
    """Find in each cell the pixel that differs most from its surroundings. The centre would miss a thin post."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    contrast = (1 + np.abs(cv2.blur(grey, (3, 5)) - cv2.blur(grey, (17, 17)))) * cv2.blur(
        1 - settled.astype(np.float32), (3, 3)
    )
    places = np.dstack(np.meshgrid(*[np.linspace(0.125, 0.875, 7)] * 2)).reshape(-1, 2)
    pixels = np.minimum(((cells[:, None] + places) * side).astype(int), np.subtract(image.shape[1::-1], 1))
    worth = contrast[pixels[..., 1], pixels[..., 0]] * (1 - np.square(places - 0.5).sum(1))
    return pixels[np.arange(len(cells)), worth.argmax(1)] + 0.5


def _is_plain(view: View) -> np.ndarray:
    grey = cv2.cvtColor(view.small, cv2.COLOR_RGB2GRAY)
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < 80


def _candidates(predictions: MaskPredictions, view: View, least: float, min_length: int) -> Iterator[_Candidate]:
    """Box each sure mask that its window holds whole, by its largest connected component."""
    for prompt, mask_index in np.argwhere(predictions.quality > least):
        logits, stride, origin = (
            predictions.logits[prompt, mask_index],
            predictions.strides[prompt],
            predictions.origins[prompt],
        )
        stability = np.count_nonzero(logits > 1) / (np.count_nonzero(logits > -1) or 1)
        if (score := predictions.quality[prompt, mask_index] * stability**0.5) < least:
            continue
        _, regions, components, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
        largest = 1 + components[1:, cv2.CC_STAT_AREA].argmax()
        x, y, width, height, _ = components[largest].tolist()
        cells = np.array([x, y, x + width, y + height])
        box = clip(cells * stride + np.tile(origin, 2), *view.size)
        at_image_edge, (shorter, longer) = box == (0, 0, *view.size), sorted(sizes(box))
        if ((cells == (0, 0, *logits.shape)) & ~at_image_edge).any() or shorter < MIN_SIDE or longer < min_length:
            continue
        size = min(1.0, shorter**0.25 * longer**0.75 / COMFORTABLE_SIZE, LARGE_SIZE / (shorter * longer) ** 0.5)
        score *= (masks.solidity(regions[y : y + height, x : x + width] == largest) * size) ** 0.5
        if (score := score * (AT_EDGE if at_image_edge.any() else 1)) >= least:
            yield _Candidate(box, float(score), predictions, prompt, mask_index)


def _mask_size(box: np.ndarray) -> tuple[int, int]:
    width, height = np.clip(np.round(sizes(box)), 1, MASK_SIDE).astype(int)
    return int(width), int(height)
