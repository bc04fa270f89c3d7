"""Moves boxes from one frame to the next by dense optical flow."""

import numpy as np

from trackmine.geometry.boxes import Boxes, centres, points_in, sizes
from trackmine.geometry.flow import Flow, sample

GRID = 10  # a box is moved by the flow at GRID × GRID points
CELLS = np.dstack(np.meshgrid(*[(np.arange(GRID) + 0.5) / GRID] * 2)).reshape(-1, 2).astype(np.float32)
MIDDLE = np.exp(-np.square(CELLS - 0.5).sum(1) / 0.15)  # the support of a box with no mask: its rim is often background


def move_boxes(boxes: Boxes, flow: Flow, size: tuple[int, int], support: np.ndarray = MIDDLE) -> Boxes:
    """Move and scale each box as most of its object's points do: least squares, reweighted against outliers.

    Boxes are in the pixels of a frame of `size`, which the flow spans at any resolution. `support` broadcasts to
    (boxes, cells), and says how much of each cell is the object.
    """
    if not len(boxes):
        return boxes
    height, width = flow.reliable.shape
    shrink = np.tile(np.divide((width, height), size), 2)
    boxes = boxes * shrink
    points = points_in(boxes, CELLS)
    offsets, reliable = (sample(each, points - 0.5) for each in (flow.offsets, flow.reliable.view(np.uint8)))
    arms = points - centres(boxes)[:, None]
    x, y = points[..., 0], points[..., 1]
    prior = support * (reliable + 0.05) * ((x >= 0) & (x <= width) & (y >= 0) & (y <= height)) + 1e-9
    weights = prior
    for _ in range(4):
        shares = (weights / weights.sum(1, keepdims=True))[:, None]
        mean_arm, mean_offset = shares @ arms, shares @ offsets
        spread = shares @ (arms - mean_arm) ** 2 + 0.5
        together = shares @ ((arms - mean_arm) * (offsets - mean_offset))
        # Each axis leans on the growth that both share, so that a thin object's width follows its height.
        common = together.sum(-1, keepdims=True) / spread.sum(-1, keepdims=True)
        lean = 0.25 * spread.mean(-1, keepdims=True)
        growth = np.clip((together + lean * common) / (spread + lean), -0.3, 0.4)
        shift = mean_offset - growth * mean_arm
        misses = np.square(offsets - shift - growth * arms) @ np.ones(2)
        typical = shares[:, 0, None] @ np.sqrt(misses)[..., None]
        weights = prior / (1 + misses / (0.05 + typical[:, 0] ** 2)) ** 2
    centre, half = centres(boxes) + shift[:, 0], sizes(boxes) / 2 * (1 + growth[:, 0])
    return np.hstack([centre - half, centre + half]) / shrink
