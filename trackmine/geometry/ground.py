"""The ground plane: (a, b, c, d), such that a·x + b·y + c·z + d is the height of a camera point in metres."""

import numpy as np

TOLERANCE = 0.1  # metres
RANGE = 30.0  # metres, past which stereo is too coarse for that tolerance
MIN_UPRIGHTNESS = np.cos(np.radians(40))  # between the plane's normal and the camera's up
MIN_SUPPORT = 0.1  # of the points
TRIALS = 100


def heights(points: np.ndarray, plane: np.ndarray) -> np.ndarray:
    return points @ plane[:3] + plane[3]


def fit_ground(points: np.ndarray) -> np.ndarray | None:
    """RANSAC over (N, 3) camera points, or None where no plane below the camera has enough of them."""
    points = points[points[:, 2] < RANGE]
    if len(points) < 50:
        return None
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, TRIALS))]
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
    normals *= -np.sign(normals[:, 1:2])
    planes = np.column_stack([normals, -(normals * a).sum(1)])
    planes = planes[(-planes[:, 1] > MIN_UPRIGHTNESS) & (planes[:, 3] > TOLERANCE)]
    if not len(planes):
        return None
    above = points @ planes[:, :3].T + planes[:, 3]
    # Nothing is seen through the ground, so points well below a plane count against it.
    plane = planes[np.argmax((np.abs(above) < TOLERANCE).sum(0) - (above < -4 * TOLERANCE).sum(0))]
    for _ in range(2):
        inliers = points[np.abs(heights(points, plane)) < TOLERANCE]
        if len(inliers) < max(20, MIN_SUPPORT * len(points)):
            return None
        normal = np.linalg.eigh(np.cov(inliers.T))[1][:, 0]
        normal *= -np.sign(normal[1])
        plane = np.append(normal, -normal @ inliers.mean(0))
    return plane
