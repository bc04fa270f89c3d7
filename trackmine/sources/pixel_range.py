"""Scales 16-bit, thermal and float pixels to 8 bits, by one range for a whole recording."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

PixelRange = tuple[float, float]
"""The values that become black and white."""

SAMPLED_FRAMES = 16
"""How many frames, spread over a recording, are enough to find its range."""

_Item = TypeVar("_Item")

_TAIL = 0.1  # percent of the pixels, at each end, that may be dead or hot
_MAX_TAIL = 5.0  # percent of the pixels that a far outlier, such as the sun or a fill value, may cover
_MAX_STRETCH = 8  # times the range of the other pixels, past which a value is such an outlier
_MAX_SAMPLES = 1 << 18  # of one frame
_NO_DATA = 1e30  # float rasters mark missing pixels with their type's extremes


def is_deep(pixels: np.ndarray) -> bool:
    """Whether the pixels need a range."""
    return pixels.dtype != np.uint8


def robust_range(frames: Iterable[np.ndarray]) -> PixelRange:
    """Find the range that holds nearly all pixels of some frames. NaN, infinity and a few outliers do not count."""
    values = np.concatenate([np.zeros((0, 1)), *map(pixel_samples, frames)])
    if not len(values):
        return 0.0, 1.0
    low, inner_low, inner_high, high = np.percentile(values, [_TAIL, _MAX_TAIL, 100 - _MAX_TAIL, 100 - _TAIL])
    if reach := _MAX_STRETCH * (inner_high - inner_low):
        near = values[(values >= inner_low - reach) & (values <= inner_high + reach)]
        low, high = max(low, near.min()), min(high, near.max())
    if low == high:  # a few pixels on a flat ground are the picture, and not outliers
        low, high = values.min(), values.max()
    return float(low), float(high if high > low else low + 1)


def to_8_bits(pixels: np.ndarray, pixel_range: PixelRange) -> np.ndarray:
    """Stretch the range over 0 to 255, for any shape of array. NaN becomes black."""
    low, high = pixel_range
    scaled = (pixels.astype(np.float64).clip(low, high) - low) * (255 / (high - low))
    return np.nan_to_num(scaled, copy=False).round().astype(np.uint8)


def pixel_samples(frame: np.ndarray) -> np.ndarray:
    """Take enough of a frame's finite values to find its range, as a column."""
    step = math.ceil(math.sqrt(frame.size / _MAX_SAMPLES)) | 1  # odd, to meet every colour of a Bayer mosaic
    values = frame[::step, ::step].astype(np.float64).ravel()
    return values[np.abs(values) < _NO_DATA, None]


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """Choose at most so many items, evenly spaced from the first to the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]
