"""Following boxes from one frame to the next by sparse optical flow."""

import cv2
import numpy as np

from trackmine.geometry.boxes import Boxes, centres, points_in

# The middle of a box is the object; its rim is often background.
PLACES = np.stack(np.meshgrid(np.linspace(0.25, 0.75, 5), np.linspace(0.15, 0.75, 5)), -1).reshape(-1, 2)
FLOW = {"winSize": (15, 15), "maxLevel": 4}
MAX_GROWTH = 1.25  # in one frame
MIN_MOTION, MAX_MISS = 0.5, 2.0  # pixels


def propagate(boxes: Boxes, before: np.ndarray, after: np.ndarray, favour_motion: bool = False) -> Boxes:
    """Median flow: move and scale each box with the half of its points that flow best leads back home.

    Boxes are in pixels of the two grey images. A fixed camera's background leads home best of all, so a box tends to
    stay on it. `favour_motion` prevents that, by putting first the points that move and still lead home.
    """
    if not len(boxes):
        return boxes
    start = points_in(boxes, PLACES).reshape(-1, 2).astype(np.float32)
    there = cv2.calcOpticalFlowPyrLK(before, after, start, None, **FLOW)[0]
    back = cv2.calcOpticalFlowPyrLK(after, before, there, None, **FLOW)[0]
    misses = np.linalg.norm(back - start, axis=1).reshape(len(boxes), -1)
    if favour_motion:
        moves = (np.linalg.norm(there - start, axis=1).reshape(misses.shape) > MIN_MOTION) & (misses < MAX_MISS)
        misses = misses + MAX_MISS * ~moves
    trusted = misses.argsort(1)[:, : len(PLACES) // 2, None]
    start, there = (np.take_along_axis(points.reshape(len(boxes), -1, 2), trusted, 1) for points in (start, there))
    growth = np.median(_distances(there) / _distances(start), 1).clip(1 / MAX_GROWTH, MAX_GROWTH)[:, None]
    middles = np.median(there - growth[:, None] * (start - centres(boxes)[:, None]), 1)
    return np.tile(middles, 2) + growth * (boxes - np.tile(centres(boxes), 2))


def _distances(points: np.ndarray) -> np.ndarray:
    """(boxes, pairs): between every two of a box's points."""
    first, second = np.triu_indices(points.shape[1], 1)
    return np.linalg.norm(points[:, first] - points[:, second], axis=2)
