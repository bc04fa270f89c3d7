"""A decoded picture as 8-bit RGB: HDR is tone-mapped, and deep grey is scaled by the recording's range."""

from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from trackmine.sources.pixel_range import PixelRange, to_8_bits
from trackmine.sources.source import Size

_REFERENCE_WHITE, _PEAK = 203.0, 1000.0  # cd/m², as in ITU-R BT.2408
_KNEE = 0.5  # of reference white: darker light is shown as it is, and brighter light is compressed
_GAMMA = 2.4  # ITU-R BT.1886
_HLG_SYSTEM_GAMMA = 1.2
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def to_rgb(picture: av.VideoFrame, size: Size, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Convert a picture to RGB of shape (height, width, 3) and type uint8."""
    if pixel_range and is_deep_grey(picture):
        grey = cv2.resize(to_8_bits(grey_levels(picture), pixel_range), size, interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    if picture.color_trc not in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
        return _reformat(picture, size, "rgb24")
    is_hlg = picture.color_trc == ColorTrc.ARIB_STD_B67
    light = (_hlg_table() if is_hlg else _pq_table())[_reformat(picture, size, "rgb48le")]
    if is_hlg:  # from the scene's light to the display's
        light *= _PEAK * (light @ _BT2020_LUMA)[..., None] ** (_HLG_SYSTEM_GAMMA - 1)
    if picture.color_primaries in (ColorPrimaries.BT2020, ColorPrimaries.UNSPECIFIED):
        light = cv2.transform(light, _BT2020_TO_BT709).clip(0)
    return cv2.convertScaleAbs(cv2.pow(_roll_off(light / _REFERENCE_WHITE), 1 / _GAMMA), alpha=255)


def is_deep_grey(picture: av.VideoFrame) -> bool:
    """Whether it has one channel of more than 8 bits, as a thermal camera's has."""
    return len(picture.format.components) == 1 and picture.format.components[0].bits > 8


def grey_levels(picture: av.VideoFrame) -> np.ndarray:
    return _reformat(
        picture, (picture.width, picture.height), "grayf32le" if "f32" in picture.format.name else "gray16le"
    )


def _reformat(picture: av.VideoFrame, size: Size, pixels: str) -> np.ndarray:
    return VideoReformatter().reformat(picture, *size, pixels, interpolation="AREA", threads=1).to_ndarray()


def _roll_off(light: np.ndarray) -> np.ndarray:
    """Reinhard's curve above the knee, on the brightest channel, so that a highlight keeps its hue."""
    brightest = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(_KNEE)
    excess = (brightest - _KNEE) / (1 - _KNEE)
    return light * ((_KNEE + (1 - _KNEE) * excess / (1 + excess)) / brightest)[..., None]


@cache
def _pq_table() -> np.ndarray:
    """The cd/m² of each 16-bit code: the EOTF of SMPTE ST 2084."""
    power = np.linspace(0, 1, 1 << 16) ** (1 / 78.84375)
    ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
    return (10_000 * ratio ** (1 / 0.1593017578125)).astype(np.float32)


@cache
def _hlg_table() -> np.ndarray:
    """The scene light, from 0 to 1, of each 16-bit code: the inverse OETF of ITU-R BT.2100."""
    code = np.linspace(0, 1, 1 << 16)
    bright = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(code <= 0.5, code**2 / 3, bright).astype(np.float32)
