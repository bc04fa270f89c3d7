"""Image files as upright 8-bit arrays."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from trackmine.files import Location
from trackmine.sources.prober import Prober
from trackmine.sources.source import Size, Unusable, check_size, too_large

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_prober: ContextVar[Prober | None] = ContextVar("prober", default=None)


@contextmanager
def tried_apart(prober: Prober) -> Iterator[Prober]:
    """Within it, each picture is first decoded by this prober, and is `Unusable` if that crashes."""
    token = _prober.set(prober)
    try:
        with closing(prober):
            yield prober
    finally:
        _prober.reset(token)


def read_picture(file: Location) -> np.ndarray:
    """RGB of shape (height, width, 3), or (height, width) for a grey file."""
    image = open_picture(file)
    if image.mode.startswith(("I", "F")):
        return _to_bytes(np.asarray(image))
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def open_picture(file: Location) -> Image.Image:
    """Decoded and turned upright. Its size is checked before any memory is spent on it."""
    if prober := _prober.get():
        prober.call(_try_decoding, file)
    return _decode(file)


def _try_decoding(file: Location) -> None:
    _decode(file)


def _decode(file: Location) -> Image.Image:
    try:
        if not file.filesystem.size(file.path):
            raise UnidentifiedImageError
        with warnings.catch_warnings(action="ignore"), file.open() as handle:
            image = Image.open(handle, formats=_FORMATS)
            check_size(file, *image.size)
            is_deep_colour = image.mode == "RGB" and any(";16" in str(tile.args) for tile in image.tile)
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise too_large(file, "this size") from None
    except UnidentifiedImageError:
        raise Unusable(file, "is empty or is not an image; replace or remove it") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise Unusable(file, f"cannot be read as an image ({error}); replace or remove it") from None
    if is_deep_colour and np.asarray(image).max() < 64:
        # Pillow keeps only the high bytes, which here hold too little of the picture.
        values = cv2.imdecode(np.frombuffer(file.read_bytes(), np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        return image if values is None else Image.fromarray(_to_bytes(values)[..., ::-1])
    return image


def _to_bytes(values: np.ndarray) -> np.ndarray:
    """Cameras store 10, 12 or 14 bits in a 16-bit file, which would be nearly black at its nominal scale."""
    brightest = float(values.max())
    white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if brightest < 2**bits), brightest)
    return cv2.convertScaleAbs(values.astype(np.float32), alpha=255 / white)


def resize(picture: np.ndarray, size: Size) -> np.ndarray:
    """Always a new array."""
    shrinks = size[0] < picture.shape[1]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def as_rgb(picture: np.ndarray, size: Size) -> np.ndarray:
    scaled = resize(picture, size)
    return scaled if scaled.ndim == 3 else cv2.cvtColor(scaled, cv2.COLOR_GRAY2RGB)


def as_grey(picture: np.ndarray, size: Size) -> np.ndarray:
    return resize(picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), size)
