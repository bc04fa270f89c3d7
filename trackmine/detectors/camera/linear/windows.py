"""Sliding windows over a map of cells. Boxes here are in cells.

A window's feature is the mean cell of each part of a grid laid over it, then a constant for the bias. It is linear
in the cells, so a linear model scores every window of a shape with two matrix products, and no window is cut out.
Normalising by window only divides that score by the window's norm, which is the same for every model.
"""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import cv2
import numpy as np

from trackmine.geometry.boxes import Boxes, iou_matrix, sizes, suppress

# The edges of the parts, in shares of the window. The outer ring is context, which tells a whole object from a part.
ROW_EDGES = np.arange(-1, 6) / 4
COLUMN_EDGES = np.arange(-1, 5) / 3
ROWS, COLUMNS = len(ROW_EDGES) - 1, len(COLUMN_EDGES) - 1
STEP = 0.2  # between windows, as a share of their side
MIN_STEP = 0.5  # cells
HEIGHTS = 2 * 2 ** (np.arange(20) / 3)  # cells
ASPECTS = 2 ** (np.arange(-6, 7) / 2)  # width over height
# Steps of height to search beyond those seen. The oracle is surest of large objects, so most are downwards.
SHORTER, TALLER = 3, 1
MAX_ASPECTS = 3
RARE_ASPECT = 0.1  # of all boxes


Shape = tuple[float, float]  # width, height


def feature_length(channels: int) -> int:
    return ROWS * COLUMNS * channels + 1


@dataclass(frozen=True)
class CellMap:
    cells: np.ndarray
    """(rows, columns, channels), centred, so that what lies outside the frame counts as average."""
    length: float | None = None
    """The L2 norm to which each window is brought. Without it a small window, which averages few cells, has the
    longest feature, and so outscores the whole object."""
    _norms: dict[Shape, np.ndarray] = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, int]:
        return self.cells.shape[1], self.cells.shape[0]

    @cached_property
    def _integral(self) -> np.ndarray:
        return cv2.integral(self.cells, sdepth=cv2.CV_32F).reshape(self.size[1] + 1, self.size[0] + 1, -1)

    def describe(self, boxes: Boxes) -> np.ndarray:
        """(boxes, feature length): the paper's phi."""
        extent = np.maximum(sizes(boxes), MIN_STEP)
        left, across = _split(boxes[:, :1] + extent[:, :1] * COLUMN_EDGES, self.size[0])
        top, down = _split(boxes[:, 1:2] + extent[:, 1:] * ROW_EDGES, self.size[1])
        corners = sum(
            self._integral[top[:, :, None] + dy, left[:, None] + dx] * (wy[:, :, None] * wx[:, None])[..., None]
            for dy, wy in enumerate((1 - down, down))
            for dx, wx in enumerate((1 - across, across))
        )
        sums = np.diff(np.diff(corners, axis=1), axis=2).reshape(len(boxes), ROWS * COLUMNS * self.cells.shape[2])
        part_areas = extent.prod(1, keepdims=True) / ((ROWS - 2) * (COLUMNS - 2))
        features = np.hstack([sums / part_areas.astype(np.float32), np.ones((len(boxes), 1), np.float32)])
        if self.length:
            features[:, :-1] *= self.length / (np.linalg.norm(without_ring(features)[:, :-1], axis=1)[:, None] + 1e-6)
        return features

    def peaks(self, model: np.ndarray, shapes: list[Shape], count: int) -> tuple[Boxes, np.ndarray]:
        """The best `count` windows that outscore their neighbours of the same shape, best first, with their scores."""
        width, height = self.size
        votes = model[:-1].reshape(ROWS * COLUMNS, -1) @ self.cells.reshape(width * height, -1).T
        votes = votes.reshape(ROWS, COLUMNS, height, width).transpose(0, 2, 1, 3).reshape(ROWS * height, -1)
        bands = {side: _slide(side, height, True)[1] @ votes for side in {side for _, side in shapes}}
        found, scores = [], []
        for wide, tall in shapes:
            (lefts, pooling), tops = _slide(wide, width, False), _slide(tall, height, True)[0]
            grid = bands[tall] @ pooling.T
            if self.length:
                grid *= self.length / self._window_norms(wide, tall)
            rows, columns = np.nonzero(grid >= cv2.dilate(grid, None))
            found.append(np.stack([lefts[columns], tops[rows], lefts[columns] + wide, tops[rows] + tall], 1))
            scores.append(grid[rows, columns])
        score = np.concatenate(scores)
        best = np.argsort(-score)[:count]
        return np.concatenate(found)[best], score[best] + model[-1]

    def _window_norms(self, wide: float, tall: float) -> np.ndarray:
        """Those of all windows of a shape. It is approximate: each part's is interpolated from parts on whole cells."""
        if (wide, tall) not in self._norms:
            kernels = _averaging(wide / (COLUMNS - 2)), _averaging(tall / (ROWS - 2))
            parts = cv2.sepFilter2D(self.cells, -1, *kernels, borderType=cv2.BORDER_CONSTANT)
            squares = np.einsum("yxc,yxc->yx", parts, parts)
            across, down = _part_centres(wide, self.size[0], False), _part_centres(tall, self.size[1], True)
            self._norms[wide, tall] = np.sqrt(down @ squares @ across.T) + 1e-6
        return self._norms[wide, tall]


def without_ring(features: np.ndarray) -> np.ndarray:
    """Windows' features, with zeros for all that lies outside them."""
    inside = np.pad(np.ones((ROWS - 2, COLUMNS - 2), features.dtype), 1).repeat(features.shape[1] // (ROWS * COLUMNS))
    return features * np.pad(inside, (0, 1), constant_values=1)


def distinct(boxes: Boxes, max_overlap: float) -> list[int]:
    """Non-maximum suppression of boxes that are in order, best first."""
    return suppress(iou_matrix(boxes, boxes) > max_overlap)


def _split(places: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Each place's cell, and how far into that cell it lies."""
    inside = places.clip(0, length)
    whole = np.minimum(inside.astype(int), length - 1)
    return whole, (inside - whole).astype(np.float32)


@lru_cache(maxsize=128)
def _slide(side: float, length: int, vertical: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where windows start along an axis, and the (windows, parts × length) matrix that averages each of their parts."""
    edges = side * (ROW_EDGES if vertical else COLUMN_EDGES)
    starts = np.arange(-side * STEP, max(length - side * (1 - STEP), 0), max(side * STEP, MIN_STEP))
    covered = (starts[:, None, None] + edges[:, None] - np.arange(length)).clip(0, 1)
    return starts, (np.diff(covered, axis=1) / (edges[1] - edges[0])).reshape(len(starts), -1).astype(np.float32)


def _averaging(side: float) -> np.ndarray:
    """The kernel that averages over `side` cells, and over at least one."""
    side = max(side, 1)
    reach = np.ceil(side / 2 - 0.5)
    return ((side / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1))).clip(0, 1) / side).astype(np.float32)


@lru_cache(maxsize=128)
def _part_centres(side: float, length: int, vertical: bool) -> np.ndarray:
    """The (windows, length) matrix that sums, for each window along an axis, the values at its inner parts' centres."""
    edges = side * (ROW_EDGES if vertical else COLUMN_EDGES)[1:-1]
    centres = (_slide(side, length, vertical)[0][:, None] + (edges[1:] + edges[:-1]) / 2 - 0.5).clip(0, length - 1)
    return (1 - np.abs(centres[..., None] - np.arange(length))).clip(0).sum(1).astype(np.float32)


def count_shapes(boxes: Boxes) -> np.ndarray:
    """A (heights, aspects) histogram. Those of several frames add up."""
    width, height = np.maximum(sizes(boxes), 1e-3).T
    counts = np.zeros((len(HEIGHTS), len(ASPECTS)))
    np.add.at(counts, (_nearest(height, HEIGHTS), _nearest(width / height, ASPECTS)), 1)
    return counts


def window_shapes(counts: np.ndarray) -> list[Shape]:
    seen, shares = np.flatnonzero(counts.sum(1)), counts.sum(0) / counts.sum()
    heights = HEIGHTS[max(seen[0] - SHORTER, 0) : seen[-1] + TALLER + 1]
    common = [index for index in np.argsort(-shares)[:MAX_ASPECTS] if shares[index] >= min(RARE_ASPECT, shares.max())]
    return [(float(height * ASPECTS[index]), float(height)) for height in heights for index in common]


def _nearest(values: np.ndarray, lattice: np.ndarray) -> np.ndarray:
    return np.abs(np.log(values[:, None] / lattice)).argmin(1)
