"""Image files as upright arrays."""

import io
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from trackmine.files import Location
from trackmine.sources.pixel_range import PixelRange, is_deep, robust_range, to_8_bits
from trackmine.sources.prober import is_probing_in_subprocess, probe
from trackmine.sources.source import Size, Unusable, check_size, is_exhaustion, too_large

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101  # a TIFF tag, and its bits for a page that is no picture of its own
_HEADER_BYTES = 1 << 16  # that are fetched at a time from a bucket, to read tags
_FAULTS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, KeyError, struct.error, cv2.error)


def read_picture(file: Location, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Read 8-bit RGB of shape (height, width, 3), or (height, width) for a grey file.

    Deep pixels are scaled by the range, or else by the picture's own.
    """
    return in_8_bits(read_pixels(file), pixel_range)


def in_8_bits(pixels: np.ndarray, pixel_range: PixelRange | None) -> np.ndarray:
    return to_8_bits(pixels, pixel_range or robust_range([pixels])) if is_deep(pixels) else pixels


def read_pixels(file: Location) -> np.ndarray:
    """Read a picture's values at the depth that they are stored in."""
    if is_probing_in_subprocess():
        probe(_try_decoding, file)
    with open_pages(file) as pages:
        return pages.pixels(None)


def open_picture(file: Location) -> Image.Image:
    """Read a picture for Pillow, upright and with its transparency."""
    if is_probing_in_subprocess():
        probe(_try_decoding, file)
    with open_pages(file) as pages:
        return ImageOps.exif_transpose(pages.image) if pages.image else Image.fromarray(read_picture(file))


def read_exif(file: Location) -> dict[int, Any]:
    """Read a picture's EXIF tags, and none of its pixels."""
    with _naming_faults(file):
        if not file.filesystem.size(file.path):
            return {}
        with file.filesystem.open(file.path, block_size=_HEADER_BYTES) as handle:
            image = Image.open(handle, formats=_FORMATS)
            if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode it, to look past the pixels
                return {}
            return dict(tags := image.getexif()) | tags.get_ifd(ExifTags.IFD.Exif)


def load_jpeg(image: Image.Image, content: Callable[[], bytes | memoryview]) -> Image.Image:
    """Decode a JPEG, also one that lacks its end marker, as many cameras' do. One that lacks whole rows is refused."""
    try:
        image.load()
    except OSError as error:
        if "truncated" not in str(error):
            raise
        (image := Image.open(io.BytesIO(b"".join((content(), b"\xff\xd9"))), formats=["JPEG"])).load()
        last_row = np.asarray(image.crop((0, image.height - 1, image.width, image.height)))
        if np.isin(last_row, (127, 128)).all():  # the decoder fills what is missing with mid-grey
            raise
    return image


def _try_decoding(file: Location) -> None:
    read_pixels(file)


class Pages:
    """The pictures in one open file. A size is checked before any memory is spent on it."""

    def __init__(self, file: Location, image: Image.Image | None, tiff_pages: list[int]) -> None:
        self._file, self._tiff_pages, self.image = file, tiff_pages, image
        self._content: np.ndarray | None = None

    def numbers(self) -> list[int]:
        """Those of the pages that are frames, and not previews or masks."""
        if self.image is None or self.image.format == "TIFF":
            return self._tiff_pages or _tiff_pages(self._file)
        return [0] if self.image.format == "MPO" else list(range(getattr(self.image, "n_frames", 1)))

    def pixels(self, page: int | None) -> np.ndarray:
        """Of a page, or of the file's main picture."""
        with _naming_faults(self._file):
            if (image := self.image) is None:
                return self._through_opencv(page or 0)
            if page is not None:
                image.seek(page)
            check_size(self._file, *image.size)
            if _is_deep_colour(image):  # Pillow would keep only the high bytes
                return self._through_opencv(page or 0)
            if image.format in ("JPEG", "MPO"):
                image = load_jpeg(image, self._file.read_bytes)
            image.load()
            upright = ImageOps.exif_transpose(image) if image.getexif().get(0x0112, 1) != 1 else image
            is_plain = upright.mode in ("L", "RGB") or upright.mode.startswith(("I", "F"))
            return np.asarray(upright if is_plain else upright.convert("RGB"))

    def _through_opencv(self, page: int) -> np.ndarray:
        if self._content is None:
            self._content = np.frombuffer(self._file.read_bytes(), np.uint8)
        flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
        _, pictures = cv2.imdecodemulti(self._content, flags, None, (page, page + 1))
        if not pictures:
            raise ValueError("its pixels cannot be decoded")
        return pictures[0] if pictures[0].ndim == 2 else np.ascontiguousarray(pictures[0][..., 2::-1])


@contextmanager
def open_pages(file: Location) -> Iterator[Pages]:
    with _naming_faults(file):
        if not file.filesystem.size(file.path):
            raise Unusable(file, "is empty")
        with file.open() as handle:
            try:
                image, tiff_pages = Image.open(handle, formats=_FORMATS), []
            except UnidentifiedImageError:  # Pillow has no mode for float colour or for doubles
                image, tiff_pages = None, _tiff_pages(file)
                if not tiff_pages:
                    raise
            yield Pages(file, image, tiff_pages)


@contextmanager
def _naming_faults(file: Location) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.DecompressionBombError:
        raise too_large(file, "this size") from None
    except UnidentifiedImageError:
        raise Unusable(file, "is not an image in a format that trackmine reads, or its header is damaged") from None
    except _FAULTS as error:
        if is_exhaustion(error):
            raise
        if isinstance(error, OSError) and error.strerror:
            raise Unusable(file, f"cannot be read: {error.strerror}") from None
        raise Unusable(file, f"cannot be read as an image ({str(error).strip()})") from None


def _is_deep_colour(image: Image.Image) -> bool:
    if not image.mode.startswith("RGB"):
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (8,))) > 8
    tiles = getattr(image, "tile", ())
    return any(";16B" in str(tile.args) or (tile.codec_name == "ppm" and tile.args[1] > 255) for tile in tiles)


def _tiff_pages(file: Location) -> list[int]:
    """List the pages that are frames, from their directories alone. Empty if it is no TIFF."""
    pages, seen = [], set[int]()
    with file.open() as handle:
        header = handle.read(16)
        if header[:4] not in TiffImagePlugin.PREFIXES:
            return []
        directory = TiffImagePlugin.ImageFileDirectory_v2(header if header[2] == 43 else header[:8])
        while (offset := directory.next) and offset not in seen:
            handle.seek(offset)
            directory.load(handle)
            check_size(
                file, *(directory.get(tag, 0) for tag in (TiffImagePlugin.IMAGEWIDTH, TiffImagePlugin.IMAGELENGTH))
            )
            pages += [] if directory.get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK else [len(seen)]
            seen.add(offset)
            if not len(directory):  # the file ends here, and reading this page names that
                break
    return pages or [0]


def resize(picture: np.ndarray, size: Size) -> np.ndarray:
    """Always a new array."""
    would_alias = 1.5 * size[0] < picture.shape[1]  # averaging areas takes ten times as long
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if would_alias else cv2.INTER_LINEAR)


def as_rgb(picture: np.ndarray, size: Size) -> np.ndarray:
    scaled = resize(picture, size)
    return scaled if scaled.ndim == 3 else cv2.cvtColor(scaled, cv2.COLOR_GRAY2RGB)


def as_grey(picture: np.ndarray, size: Size) -> np.ndarray:
    return resize(picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), size)
