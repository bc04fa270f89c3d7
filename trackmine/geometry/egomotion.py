"""The camera's own motion, from stereo and flow."""

import cv2
import numpy as np

from trackmine.geometry.flow import Flow, pixel_grid, sample
from trackmine.geometry.stereo import Rig

STEP = 10  # pixels between the points that are used
RANGE = 60.0  # metres
MIN_POINTS = 20


def transform(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply (..., 4, 4) poses to (..., 3) points."""
    return np.einsum("...ij,...j->...i", pose[..., :3, :3], points) + pose[..., :3, 3]


def estimate_motion(rig: Rig, depth: np.ndarray, forward: Flow) -> np.ndarray | None:
    """The next frame's camera in this frame's coordinates, as (4, 4). None if too few points agree on one."""
    points = rig.points(depth, STEP)
    height, width = depth.shape
    moved = pixel_grid(width, height)[::STEP, ::STEP] + forward.offsets[::STEP, ::STEP]
    inside = ((moved >= 0) & (moved <= (width - 1, height - 1))).all(-1)
    usable = inside & forward.reliable[::STEP, ::STEP] & (points[..., 2] < RANGE)
    if usable.sum() < MIN_POINTS:
        return None
    pixels = sample(rig.rectified, moved)[usable].astype(np.float64)
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        points[usable], pixels, rig.matrix, None, reprojectionError=1.0, iterationsCount=100
    )
    if not found or len(inliers) < MIN_POINTS:
        return None
    change = np.eye(4)
    change[:3, :3], change[:3, 3] = cv2.Rodrigues(rotation)[0], translation.ravel()
    return np.linalg.inv(change)
