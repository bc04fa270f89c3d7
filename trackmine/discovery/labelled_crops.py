"""The boxes of a COCO-format data set, as crops with their classes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.sources.pictures import as_rgb, read_picture

# How a copy differs: each edge moves by up to this share of the box, its long side shrinks to as few pixels as a
# distant object has, and its brightness changes by a factor in this range.
_SHIFT = 0.12
_SHRUNK_SIDES = (24, 112)
_GAINS = (0.6, 1.3)

Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: Box
    iscrowd: bool = False


class _Category(BaseModel):
    id: int | str
    name: str


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


@dataclass(frozen=True)
class LabelledBox:
    box: Box
    """x, y, width, height."""
    name: str


def read_boxes(file: Location, min_side: float, per_class: int, seed: int) -> dict[str, list[LabelledBox]]:
    """By image file, up to `per_class` boxes of each class that has at least two. Crowds are left out."""
    try:
        coco = _Coco.model_validate_json(file.read_bytes().decode("utf-8-sig"))
    except (FileNotFoundError, IsADirectoryError):
        raise TrackmineError(f"{file}: there is no such file; give the data set's JSON file") from None
    except UnicodeDecodeError:
        raise TrackmineError(f"{file} is not UTF-8 text; give the data set's JSON file") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the file"
        raise TrackmineError(f"{file} is not in COCO's format: {place}: {fault['msg']}") from None
    files, names = {image.id: image.file_name for image in coco.images}, {c.id: c.name for c in coco.categories}
    by_class = defaultdict(list)
    for index, entry in enumerate(coco.annotations):
        if entry.image_id not in files or entry.category_id not in names:
            raise TrackmineError(f"{file}: annotation {index} names an image or a category that the file does not list")
        if not entry.iscrowd and min(entry.bbox[2:]) >= min_side:
            by_class[names[entry.category_id]].append(entry)
    random, by_image = np.random.default_rng(seed), defaultdict(list)
    for name, entries in by_class.items():
        for index in random.permutation(len(entries))[: per_class if len(entries) > 1 else 0]:
            by_image[files[entries[index].image_id]].append(LabelledBox(entries[index].bbox, name))
    return dict(sorted(by_image.items()))


def crop_boxes(
    images: Location, boxes: dict[str, list[LabelledBox]], views: int, seed: int
) -> Iterator[tuple[np.ndarray, str]]:
    """Each box as an RGB crop, followed by `views - 1` altered copies, all with its class."""
    random = np.random.default_rng(seed)
    for file_name, labelled in boxes.items():
        picture = read_picture(images / file_name)
        picture = as_rgb(picture, (picture.shape[1], picture.shape[0]))
        for entry in labelled:
            yield _cut(picture, entry.box, np.zeros(4)), entry.name
            for _ in range(views - 1):
                yield _altered(_cut(picture, entry.box, random.uniform(-_SHIFT, _SHIFT, 4)), random), entry.name


def _cut(picture: np.ndarray, box: Box, shifts: np.ndarray) -> np.ndarray:
    x, y, width, height = box
    edges = np.array([x, y, x + width, y + height]) + shifts * [width, height, width, height]
    last = [picture.shape[1] - 1, picture.shape[0] - 1]
    x1, y1, x2, y2 = np.clip(edges.round(), 0, [*last, last[0] + 1, last[1] + 1]).astype(int)
    return picture[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]


def _altered(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    scale = min(1.0, random.uniform(*_SHRUNK_SIDES) / max(crop.shape[:2]))
    shrunk = as_rgb(crop, (max(1, round(scale * crop.shape[1])), max(1, round(scale * crop.shape[0]))))
    lit = cv2.convertScaleAbs(shrunk, alpha=random.uniform(*_GAINS))
    return cv2.flip(lit, 1) if random.random() < 0.5 else lit
