"""Where the segmenter is prompted: at about one point on each thing, the likeliest objects first."""

import cv2
import numpy as np

from trackmine.models.proposer import CELL, EncodedImage
from trackmine.tracking.objectness import Objectness
from trackmine.tracking.scenes import View

MIN_PROMISE = 0.15  # the chance of finding an object, for which a prompt is worth its cost
SAME_THING = 0.45  # the cosine at which a neighbouring cell would give the same masks


def choose_points(
    view: View, encoded: EncodedImage, objectness: Objectness, level: int, settled: np.ndarray, count: int
) -> np.ndarray:
    """Choose up to `count` points for a level of window, the most promising first, away from what is `settled`."""
    side = CELL * 2**level
    columns, rows = (-(-length // side) for length in view.size)
    free = cv2.resize(settled.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA) < 0.85
    embedding = encoded.embedding(level)[:rows, :columns]
    promise = objectness.of_cells(embedding, level)
    cells = _choose_cells(embedding, promise, free & (promise >= MIN_PROMISE), count)
    return aim(cells, side * view.shrink[0], view.small, settled) / view.shrink[:2]


def _choose_cells(embedding: np.ndarray, promise: np.ndarray, free: np.ndarray, count: int) -> np.ndarray:
    """Choose (column, row) cells by their promise. Each stands for those of its neighbours that are like it."""
    features = embedding - embedding.mean((0, 1))
    features /= np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-6)
    chosen = list[tuple[int, int]]()
    for row, column in zip(*np.unravel_index(np.argsort(-promise, None, "stable"), free.shape), strict=True):
        if free[row, column] and len(chosen) < count:
            chosen.append((column, row))
            around = np.s_[max(0, row - 1) : row + 2, max(0, column - 1) : column + 2]
            free[around] &= features[around] @ features[row, column] < SAME_THING
    return np.array(chosen, int).reshape(-1, 2)


def aim(cells: np.ndarray, side: float, image: np.ndarray, settled: np.ndarray) -> np.ndarray:
    """Find in each cell the pixel that differs most from its surroundings. The centre would miss a thin post."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    contrast = (1 + np.abs(cv2.blur(grey, (3, 5)) - cv2.blur(grey, (17, 17)))) * cv2.blur(
        1 - settled.astype(np.float32), (3, 3)
    )
    places = np.dstack(np.meshgrid(*[np.linspace(0.125, 0.875, 7)] * 2)).reshape(-1, 2)
    pixels = np.minimum(((cells[:, None] + places) * side).astype(int), np.subtract(image.shape[1::-1], 1))
    worth = contrast[pixels[..., 1], pixels[..., 0]] * (1 - np.square(places - 0.5).sum(1))
    return pixels[np.arange(len(cells)), worth.argmax(1)] + 0.5
