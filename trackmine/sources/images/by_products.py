"""Tells masks, depth maps and thumbnails from the frames that they lie among or beside.

A name alone never decides, since a folder called `masks` may show people who wear them. Pixels alone decide only
beside footage, since a simulator's frames can be as flat as a mask.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np

from trackmine.files import Location
from trackmine.sources.images.decoding import as_grey, in_8_bits, read_pixels
from trackmine.sources.listing import Entry, is_frame, list_folder, natural_key, stem, suffix
from trackmine.sources.pixel_range import is_deep, spread
from trackmine.sources.prober import probe
from trackmine.sources.source import Unusable

MASK, DEPTH, THUMBNAIL = "mask", "depth map", "thumbnail"
_WORDS = {
    DEPTH: {"depth", "depthmap", "disparity", "disp"},
    MASK: {"mask", "label", "labelmap", "annotation", "anno", "gt", "groundtruth", "matte", "trimap"}
    | {"seg", "segmentation", "semantic", "instance", "panoptic"},
    THUMBNAIL: {"thumb", "thumbnail", "preview", "small", "icon", "tn", "poster", "cover", "folder"},
}
_DIGITS = re.compile("[0-9]+")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SAMPLES = 3  # files looked at, of each family
_MAX_FAMILIES = 20  # past this, names follow no pattern, and files are grouped by suffix
_MAX_SIBLINGS = 8
_NAMED_FOLDERS = 3  # above the frames, as in `proj_depth/groundtruth/image_02`
_MIN_FLAT = 0.8  # of a mask's pixels equal the ones to their right and below
_MAX_LABELS, _MAX_RAGGED_LABELS = 256, 4  # colours of a mask that is that flat, and of one that is not
_MIN_MASK_SIDE = 16
_COUNTED_VALUES = 10_000
_MIN_HOLES = 0.005  # of a depth map's pixels are 0, for no reading
_MIN_NEAREST = 0.04  # of the usual depth
_MAX_FOLDER_WORDS = 3  # a longer name, such as `drive_with_new_labels`, does not say what the images are
_MAX_THUMBNAIL_SIDE = 512
_MIN_LIKENESS = 0.98  # the correlation of a picture with a smaller copy


class _Appearance(NamedTuple):
    side: int
    is_flat: bool
    shows_regions: bool
    """It has several values and is no mere speck, unlike the frames of a covered or broken camera."""
    is_grey: bool
    is_measurement: bool
    """One channel of more than 8 bits: depth, or heat."""
    has_holes: bool
    miniature: np.ndarray

    @property
    def is_natural(self) -> bool:
        return not (self.is_flat or self.has_holes)


class _Family(NamedTuple):
    """Files that are named alike."""

    files: list[Entry]
    named: str | None
    """What their names, or their folder's, call them."""
    appearances: list[_Appearance]


def find_by_products(folder: Location, files: list[Entry], whole_folder: bool) -> dict[str, str]:
    """Give the key of each family among these files that is not footage, with what it is.

    Unless it is the `whole_folder`, the user chose them, and then a lone family is always footage.
    """
    groups = _group(files)
    called = _folder_called(folder.name) if whole_folder else None
    names = {key: _called(stem(group[0].name)) or called for key, group in groups.items()}
    is_photographs = not any(names.values()) and suffix(files[0].name) in ("jpg", "jpeg")
    if len(groups) == 1 and (is_photographs or not whole_folder):
        return {}
    families = {key: _Family(group, names[key], _appearances(folder, group)) for key, group in groups.items()}
    above = {_folder_called(name) for name in PurePosixPath(folder.uri).parts[-1 - _NAMED_FOLDERS : -1] if whole_folder}
    verdicts = {}
    for key, family in families.items():
        among = [other for other in families.values() if other is not family and not other.named]
        what = _judge(family, among, above) if family.appearances else None
        if not what and whole_folder and _is_suspect(family):
            what = _judge(family, list(_beside(folder, family)), above)
        if what:
            verdicts[key] = what
    return verdicts


def family_keys(name: str) -> tuple[str, str]:
    """The keys by which a file may be grouped: the narrow one, and the wide one."""
    return _narrow_key(name), _wide_key(name)


def _narrow_key(name: str) -> str:
    return _DIGITS.sub("#", name.lower())


def _wide_key(name: str) -> str:
    return f"{_called(stem(name)) or ''}*.{suffix(name)}"


def _group(files: list[Entry]) -> dict[str, list[Entry]]:
    for key in (_narrow_key, _wide_key):
        groups = defaultdict(list)
        for file in files:
            groups[key(file.name)].append(file)
        if len(groups) <= _MAX_FAMILIES:
            break
    return groups


def _called(name: str) -> str | None:
    """What a word of a name, such as `gtFine_labelIds` or `Depth`, calls its file."""
    words = {word.lower().removesuffix("s") for word in _WORD.findall(name)}
    return next((what for what, known in _WORDS.items() if words & known), None)


def _folder_called(name: str) -> str | None:
    return _called(name) if len(_WORD.findall(name)) <= _MAX_FOLDER_WORDS else None


def _is_suspect(family: _Family) -> bool:
    return bool(family.appearances and (family.named or not any(each.is_natural for each in family.appearances)))


def _judge(family: _Family, others: list[_Family], above: set[str | None]) -> str | None:
    appearances, side = family.appearances, max(each.side for each in family.appearances)
    footage = [other for other in others if any(each.is_natural for each in other.appearances)]
    originals = [other for other in footage if _mirrors(family, other)]
    is_measurement = all(each.is_measurement for each in appearances)
    if family.named == DEPTH and (is_measurement or originals):
        return DEPTH
    if is_measurement and all(each.has_holes for each in appearances) and (originals or DEPTH in above):
        return DEPTH
    annotates = originals and any(each.shows_regions for each in appearances)
    if all(each.is_flat for each in appearances) and (family.named in (MASK, DEPTH) or annotates or MASK in above):
        return DEPTH if family.named == DEPTH else MASK
    if family.named == MASK and appearances[0].is_grey and any(not each.appearances[0].is_grey for each in originals):
        return MASK
    larger = [each for each in (footage if len(family.files) == 1 else originals) if each.appearances[0].side > side]
    if family.named == THUMBNAIL and larger:
        return THUMBNAIL
    if any(_is_smaller_copy(appearances[0], other.appearances[0]) for other in originals):
        return THUMBNAIL
    return None


def _mirrors(family: _Family, footage: _Family) -> bool:
    """Whether most of a family's files are named after frames of the footage, by their numbers or whole names."""
    numbers, stems = {_frame_number(file.name) for file in footage.files}, {stem(file.name) for file in footage.files}

    def has_frame(name: str) -> bool:
        shortened = {re.sub("[-_. ][^-_. ]*$", "", stem(name)), re.sub("^[^-_. ]*[-_. ]", "", stem(name))}
        return _frame_number(name) in numbers - {None} or bool(stems & {stem(name), *shortened})

    sample = spread(family.files, 4 * _SAMPLES)
    return sum(has_frame(file.name) for file in sample) > len(sample) / 2


def _frame_number(name: str) -> int | None:
    """The longest number in a name, and of those the last."""
    numbers = _DIGITS.findall(stem(name))
    return int(max(reversed(numbers), key=len)) if numbers else None


def _is_smaller_copy(small: _Appearance, large: _Appearance) -> bool:
    if small.side > min(_MAX_THUMBNAIL_SIDE, large.side / 2):
        return False
    return bool(cv2.matchTemplate(small.miniature, large.miniature, cv2.TM_CCOEFF_NORMED)[0, 0] > _MIN_LIKENESS)


def _beside(folder: Location, family: _Family) -> Iterator[_Family]:
    """The plainly named images of the folder above, and of a few folders in it."""
    with suppress(Unusable):
        entries = list_folder(folder.parent)
        names = [entry.name for entry in entries if entry.is_folder and entry.name != folder.name]
        siblings = [folder.parent / name for name in sorted(names) if not _called(name)][:_MAX_SIBLINGS]
        for place in (folder.parent, *siblings):
            images = [entry for entry in list_folder(place) if is_frame(entry.name) and not entry.is_folder]
            for group in _group(sorted(images, key=lambda entry: natural_key(entry.name))).values():
                matches = family.named or len(group) == len(family.files)
                if matches and not _called(stem(group[0].name)) and _mirrors(family, _Family(group, None, [])):
                    yield _Family(group, None, _appearances(place, group))


def _appearances(folder: Location, files: list[Entry]) -> list[_Appearance]:
    """Look at a few files, or until one looks natural."""
    appearances: list[_Appearance] = []
    for file in spread(files, _SAMPLES):
        with suppress(Unusable):  # mining names it
            appearances.append(probe(_appearance, folder / file.name))
            if appearances[-1].is_natural:
                break
    return appearances


def _appearance(file: Location) -> _Appearance:
    pixels = read_pixels(file)
    rows, below = np.atleast_3d(pixels[:-1:4]), np.atleast_3d(pixels[1::4])
    flat = ((rows[:, :-1] == rows[:, 1:]) & (rows[:, :-1] == below[:, :-1])).all(axis=2)
    is_flat = flat.size > 0 and flat.mean() >= _MIN_FLAT
    samples = rows.reshape(-1, rows.shape[2])[:: max(1, rows.size // _COUNTED_VALUES) | 1]
    is_flat = len(np.unique(samples, axis=0)) <= (_MAX_LABELS if is_flat else _MAX_RAGGED_LABELS)
    shows_regions = min(pixels.shape[:2]) >= _MIN_MASK_SIDE and bool((pixels != pixels[0, 0]).any())
    is_measurement = is_deep(pixels) and pixels.ndim == 2
    has_holes = is_measurement and _has_holes(pixels[::2, ::2])
    miniature = as_grey(in_8_bits(pixels, None), (16, 16))
    return _Appearance(
        max(pixels.shape[:2]), is_flat, shows_regions, pixels.ndim == 2, is_measurement, has_holes, miniature
    )


def _has_holes(pixels: np.ndarray) -> bool:
    """Whether 0 stands for no reading. In a picture with clipped shadows, other values come close to it."""
    readings = pixels[pixels > 0]
    if np.mean(pixels == 0) < _MIN_HOLES or not len(readings):
        return False
    nearest, usual = np.percentile(readings, [0.1, 50])
    return bool(nearest > _MIN_NEAREST * usual)
