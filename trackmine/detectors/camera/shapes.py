"""Which shapes of window to slide, learnt from the boxes that the oracle was sure of."""

import numpy as np

from trackmine.detectors.camera.windows import Shape
from trackmine.geometry.boxes import Boxes, sizes

HEIGHTS = 2 * 2 ** (np.arange(20) / 3)  # cells
ASPECTS = 2 ** (np.arange(-6, 7) / 2)  # width over height
# Steps of height to search beyond those seen. The oracle is surest of large objects, so most are downwards.
SHORTER, TALLER = 3, 1
MAX_ASPECTS = 3
RARE_ASPECT = 0.1  # of all boxes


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
