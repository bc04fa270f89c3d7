"""Aligns the frames of a camera that stands, shakes or pans, so that their background can be compared."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from trackmine.geometry.masks import Mask

CORNERS = 120
MIN_CORNERS = 40  # of fewer, most may be on the objects before a plain background
MIN_STRENGTH = 2e-4  # a corner's smaller eigenvalue, in OpenCV's units: above sensor noise
TOLERANCE = 1.0  # pixels
MIN_INLIERS = 0.5  # of the first frame's corners
STILL = 0.25  # pixels. Warping by less would only blur.
MIN_DETAIL = 3.0  # grey levels, summed over two images
MOVED = 0.35  # of that sum. Unrelated pictures differ by twice as much.
CLEAR_CHANGE, MAX_CHANGED = 8, 0.04  # grey levels; of the picture

IDENTITY = np.eye(2, 3)
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)  # a corner in noise never does


def steady_stretches(images: Sequence[np.ndarray], usable: Mask) -> Iterator[np.ndarray]:
    """Split RGB images into stretches in which most corners move as one rigid picture.

    Each is (images, 2, 3): the similarity transforms from its first image to each. Parallax, as on a road, ends a
    stretch within a few frames.
    """
    details, start = [_detail(image) for image in images], 0
    while start < len(details):
        corners, warps = _corners(details[start], usable), [IDENTITY]
        for index in range(start + 1, len(details)):
            # One frame may be blurred or spoilt, so the next one is given a chance too.
            tried = (_align(details[start], corners, each, warps[-1], usable) for each in details[index : index + 2])
            if (warp := next((each for each in tried if each is not None), None)) is None:
                break
            warps.append(warp)
        yield np.array(warps)
        start += len(warps)


def _detail(image: np.ndarray) -> np.ndarray:
    """Take out the slow changes of brightness, which Lucas-Kanade would read as motion."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.addWeighted(grey, 1, cv2.blur(grey, (15, 15)), -1, 128)


def _corners(grey: np.ndarray, usable: Mask) -> np.ndarray:
    """Spread them over the picture, so that no one object holds most of them."""
    spacing = np.sqrt(grey.size / CORNERS) / 2
    found, strengths = cv2.goodFeaturesToTrackWithQuality(grey, CORNERS, 1e-4, spacing, usable.view(np.uint8))
    return np.zeros((0, 2), np.float32) if found is None else found[strengths.ravel() > MIN_STRENGTH, 0]


def _align(
    first: np.ndarray, corners: np.ndarray, grey: np.ndarray, guess: np.ndarray, usable: Mask
) -> np.ndarray | None:
    warp = _follow_corners(first, corners, grey, guess) if len(corners) >= MIN_CORNERS else None
    return IDENTITY if warp is None and _stands(first, grey, usable) else warp


def _stands(first: np.ndarray, second: np.ndarray, usable: Mask) -> bool:
    """Tell whether most of the usable detail, or nearly all of the picture, is where it was."""
    first, second = (cv2.blur(each, (3, 3)) for each in (first, second))
    pairs = (first, second), (first, np.full_like(first, 128)), (second, np.full_like(first, 128))
    change, before, after = (cv2.blur(cv2.absdiff(*pair).astype(np.float32), (8, 8))[::8, ::8] for pair in pairs)
    textured = (before + after > MIN_DETAIL) & usable[::8, ::8]
    moved = textured & (change > MOVED * (before + after))
    return bool(moved.sum() < textured.sum() / 2 or np.mean(cv2.absdiff(first, second) > CLEAR_CHANGE) < MAX_CHANGED)


def _follow_corners(first: np.ndarray, corners: np.ndarray, grey: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    expected = cv2.transform(corners[None], guess)[0]
    moved, _, _ = cv2.calcOpticalFlowPyrLK(
        first, grey, corners, expected, winSize=(11, 11), criteria=_CONVERGED, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    if np.mean(np.linalg.norm(moved - corners, axis=1) < STILL) > MIN_INLIERS:
        return IDENTITY
    warp, inliers = cv2.estimateAffinePartial2D(corners, moved, ransacReprojThreshold=TOLERANCE, maxIters=100)
    return warp if warp is not None and inliers.mean() > MIN_INLIERS else None
