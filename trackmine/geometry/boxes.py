"""Boxes as arrays of shape (..., 4): x1, y1, x2, y2, with pixel (0, 0) covering the square from 0 to 1."""

import numpy as np

Boxes = np.ndarray

CONTEXT_FACTOR = 1.6
MIN_CONTEXT_SIDE = 48  # pixels


def sizes(boxes: Boxes) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def centres(boxes: Boxes) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: Boxes) -> np.ndarray:
    return _product(sizes(boxes))


def clip(boxes: Boxes, width: float, height: float) -> Boxes:
    return np.clip(boxes, 0, (width, height, width, height))


def context_square(boxes: Boxes) -> Boxes:
    """The square that shows each box in its surroundings. It may reach past the frame."""
    half = np.maximum(CONTEXT_FACTOR * sizes(boxes).max(-1, keepdims=True), MIN_CONTEXT_SIDE) / 2
    return np.concatenate([centres(boxes) - half, centres(boxes) + half], -1)


def intersections(first: Boxes, second: Boxes) -> np.ndarray:
    """The area that each box shares with its counterpart. The two arrays broadcast."""
    extent = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return _product(np.maximum(extent, 0))


def _product(pairs: np.ndarray) -> np.ndarray:
    return pairs[..., 0] * pairs[..., 1]  # several times as fast as `prod`


def iou(first: Boxes, second: Boxes) -> np.ndarray:
    """Intersection over union of each box with its counterpart. The two arrays broadcast."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-9)


def iou_matrix(first: Boxes, second: Boxes) -> np.ndarray:
    """(N, M), from (N, 4) and (M, 4)."""
    return iou(first[:, None], second[None])


def share_inside(inner: Boxes, outer: Boxes) -> np.ndarray:
    """How much of each inner box lies in its outer one. The two arrays broadcast."""
    return intersections(inner, outer) / np.maximum(areas(inner), 1e-9)


def points_in(boxes: Boxes, places: np.ndarray) -> np.ndarray:
    """(boxes, places, 2) points, from places given as shares of a box's width and height."""
    return boxes[:, None, :2] + places * sizes(boxes)[:, None]


def suppress(overlaps: np.ndarray) -> list[int]:
    """Non-maximum suppression. The items are in order, best first, and `overlaps[i, j]` says that i rules out j."""
    kept: list[int] = []
    for index in range(len(overlaps)):
        if not overlaps[kept, index].any():
            kept.append(index)
    return kept
