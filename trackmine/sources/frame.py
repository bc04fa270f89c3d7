"""The frame that every source yields."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Frame:
    """One upright frame. Its pixels are converted on request, since mining skips most frames of a fast camera."""

    number: int | None
    """The recording's own frame number. None for video, whose frames are numbered by counting them."""
    time: float
    """Seconds from the sequence's first frame. It rises strictly, and is the same from whichever span it is read."""
    width: int
    height: int
    locator: str
    """With the sequence, enough to fetch the frame again."""
    read: Callable[[Size], np.ndarray]
    """The picture at a size, as RGB of shape (height, width, 3) and type uint8."""
    read_pair: Callable[[Size], tuple[np.ndarray, np.ndarray]] | None = None
    """The rectified left and right pictures at a size, in grey. None without calibrated stereo."""
    pose: np.ndarray | None = None
    """(4, 4) from the rectified left camera to the sequence's world, where the recording has odometry."""
    pixel_aspect: float = 1.0
    """The width of a stored pixel over its height."""
    ignore: np.ndarray | None = None
    """True where nothing is to be mined. It covers the whole frame, at any resolution."""
