"""Where to ask the segmenter for masks."""

import cv2
import numpy as np

NEAR, FAR = 0.8, 4.0  # cells: the widths of a centre and of its surround
REACH = 3  # cells over which one prompt stands for others
SAME_THING = 0.45  # the cosine at which a nearby cell would give the same masks


def choose_cells(embedding: np.ndarray, free: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` (column, row) cells, those that stand out most first, and about one on each thing.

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


def aim(cells: np.ndarray, side: float, image: np.ndarray, settled: np.ndarray) -> np.ndarray:
    """In each cell, the pixel that differs most from its surroundings. The centre would miss a thin post."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    contrast = (1 + np.abs(cv2.blur(grey, (3, 5)) - cv2.blur(grey, (17, 17)))) * cv2.blur(
        1 - settled.astype(np.float32), (3, 3)
    )
    places = np.dstack(np.meshgrid(*[np.linspace(0.125, 0.875, 7)] * 2)).reshape(-1, 2)
    pixels = np.minimum(((cells[:, None] + places) * side).astype(int), np.subtract(image.shape[1::-1], 1))
    worth = contrast[pixels[..., 1], pixels[..., 0]] * (1 - np.square(places - 0.5).sum(1))
    return pixels[np.arange(len(cells)), worth.argmax(1)] + 0.5
