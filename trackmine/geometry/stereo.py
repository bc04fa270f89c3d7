"""Depth from a rectified pair."""

from dataclasses import dataclass

import cv2
import numpy as np

from trackmine.geometry.flow import pixel_grid

NEAREST = 3.1  # metres, for a car's rig; a narrower one sees nearer within the same disparities


@dataclass(frozen=True)
class Rig:
    """A stereo rig at the size of the images that it is matched on."""

    matrix: np.ndarray
    """(3, 3) of the rectified left camera."""
    baseline: float
    rectified: np.ndarray
    """(height, width, 2): where each stored left pixel lies in the rectified image."""

    @classmethod
    def scaled(
        cls,
        matrix: np.ndarray,
        baseline: float,
        full_size: tuple[int, int],
        size: tuple[int, int],
        lens: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
    ) -> "Rig":
        """From the calibration of the full frame. `lens` is its camera matrix, distortion and rectifying rotation."""
        x, y = np.divide(size, full_size)
        shrink = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        pixels = pixel_grid(*size)
        if lens is not None:
            raw, distortion, rotation = lens
            moved = cv2.undistortPoints(
                pixels.reshape(-1, 1, 2), shrink @ raw, distortion, R=rotation, P=shrink @ matrix
            )
            pixels = moved.reshape(pixels.shape)
        return cls(shrink @ matrix, baseline, pixels)

    def depth(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Metres along the optical axis for each stored left pixel, NaN where nothing matched.

        Rows are matched in pairs. That takes half the time, and depth's precision comes from the columns alone.
        """
        height, width = left.shape
        rows = (height + 1) // 2
        left, right = (cv2.resize(image, (width, rows), interpolation=cv2.INTER_LINEAR) for image in (left, right))
        reach = self.matrix[0, 0] * self.baseline
        disparities = int(np.clip(16 * np.ceil(reach / NEAREST / 16), 48, 128))
        matcher = cv2.StereoSGBM_create(
            0, disparities, 5, P1=200, P2=1600, disp12MaxDiff=1, uniquenessRatio=10, speckleWindowSize=25,
            speckleRange=2, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
        )  # fmt: skip
        # Without a margin, the matcher gives up on the leftmost columns.
        padded = (cv2.copyMakeBorder(image, 0, 0, disparities, 0, cv2.BORDER_REPLICATE) for image in (left, right))
        disparity = matcher.compute(*padded)[:, disparities:].astype(np.float32) / 16
        disparity[disparity > np.arange(width)] = -1  # matched in the margin
        disparity = cv2.resize(disparity, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        disparity = cv2.remap(disparity, self.rectified, None, cv2.INTER_NEAREST, borderValue=-1)
        return np.where(disparity >= 0, reach / np.maximum(disparity, 0.25), np.nan).astype(np.float32)

    def unproject(self, rectified: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """(..., 3) camera coordinates of rectified pixels."""
        slopes = (rectified - self.matrix[:2, 2]) / np.diag(self.matrix)[:2]
        return np.concatenate([slopes * depth[..., None], depth[..., None]], -1)

    def points(self, depth: np.ndarray, step: int = 1) -> np.ndarray:
        """Camera coordinates of every `step`-th stored pixel."""
        return self.unproject(self.rectified[::step, ::step], depth[::step, ::step])
