"""Dense optical flow between two frames, and whether they show one scene."""

from dataclasses import dataclass

import cv2
import numpy as np

ROUND_TRIP_TOLERANCE = 1.0  # pixels, plus a tenth of the distance moved
FLOW_PIXELS = 120_000
MIN_SIDE = 32  # pixels; flow needs a few patches across


@dataclass(frozen=True)
class Flow:
    """Where each pixel goes, in pixels of the grey images that it was computed on."""

    offsets: np.ndarray
    """(height, width, 2): x and y."""
    reliable: np.ndarray
    """Where the opposite flow leads back to the start."""


def pixel_grid(width: int, height: int) -> np.ndarray:
    """(height, width, 2): each pixel's own x and y."""
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear values at (rows, columns, 2) points, with pixel centres at whole numbers."""
    return cv2.remap(image, points.astype(np.float32, copy=False), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def warped(image: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The values to which each pixel's offset points."""
    return cv2.remap(image, offsets, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, None, cv2.BORDER_REPLICATE)


def flow_image(image: np.ndarray) -> np.ndarray:
    """Make of an RGB frame the small grey picture that is enough for flow to move boxes."""
    scale = min(1.0, np.sqrt(FLOW_PIXELS / (image.shape[0] * image.shape[1])))
    size = [max(MIN_SIDE, round(side * scale)) for side in image.shape[1::-1]]
    return cv2.cvtColor(cv2.resize(image, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY)


def flow_both_ways(first: np.ndarray, second: np.ndarray) -> tuple[Flow, Flow]:
    solver = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setPatchStride(4)  # with the next two lines, twice as fast as the preset, and as reliable
    solver.setGradientDescentIterations(12)
    solver.setVariationalRefinementIterations(1)
    forward, backward = solver.calc(first, second, None), solver.calc(second, first, None)

    def checked(there: np.ndarray, back: np.ndarray) -> Flow:
        miss = cv2.magnitude(*cv2.split(there + warped(back, there)))
        return Flow(there, miss < ROUND_TRIP_TOLERANCE + 0.1 * cv2.magnitude(*cv2.split(there)))

    return checked(forward, backward), checked(backward, forward)


def continuity(first: np.ndarray, second: np.ndarray, forward: Flow, usable: np.ndarray) -> float:
    """The share of the first frame's detail that the flow finds again in the second: near 0 at a cut."""
    before, after = _detail(first), _detail(warped(second, forward.offsets))
    energy, other, shared = (cv2.blur(a * b, (9, 9)) for a, b in ((before, before), (after, after), (before, after)))
    textured = (np.maximum(energy, other) > 4) & usable[::2, ::2]  # grey levels squared: above sensor noise
    found = (shared > 0.6 * np.sqrt(np.abs(energy * other)) + 1e-3) & forward.reliable[::2, ::2]
    return float(found[textured].mean()) if textured.any() else 1.0


def _detail(grey: np.ndarray) -> np.ndarray:
    small = cv2.pyrDown(grey).astype(np.float32)
    return small - cv2.blur(small, (5, 5))
