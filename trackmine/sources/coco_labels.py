"""A data set's labels in COCO's format."""

import logging
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, FiniteFloat, ValidationError

from trackmine.errors import TrackmineError
from trackmine.files import Location

Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
# Converters write one id as 20 in one list and as "20" in another.
_Id = Annotated[int | str, AfterValidator(lambda key: int(key) if str(key).strip().isdecimal() else key)]


class CocoImage(BaseModel):
    id: _Id
    file_name: str
    width: float | None = None
    height: float | None = None


class CocoAnnotation(BaseModel):
    image_id: _Id
    category_id: _Id
    bbox: Box
    """x, y, width, height."""
    iscrowd: bool = False
    track_id: int | str | None = None
    attributes: Any = None
    """CVAT puts track_id and rotation here."""


class CocoCategory(BaseModel):
    id: _Id
    name: str


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[CocoAnnotation]
    categories: list[CocoCategory]


def read_coco(file: Location) -> Coco:
    """Read a COCO file. Every annotation of the result has its image, its category and no negative size."""
    try:
        coco = Coco.model_validate_json(file.read_bytes().decode("utf-8-sig"))
    except (FileNotFoundError, IsADirectoryError):
        raise TrackmineError(f"{file}: there is no such file; give the data set's JSON file") from None
    except UnicodeDecodeError:
        raise TrackmineError(f"{file} is not UTF-8 text; give the data set's JSON file") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the file"
        raise TrackmineError(f"{file} is not in COCO's format: {place}: {fault['msg']}") from None
    images = _listed(file, [(image.id, image.file_name) for image in coco.images])
    categories = _listed(file, [(category.id, category.name) for category in coco.categories])
    for kind, listed, used in (
        ("image", images, [entry.image_id for entry in coco.annotations]),
        ("category", categories, [entry.category_id for entry in coco.annotations]),
    ):
        if strays := [index for index, key in enumerate(used) if key not in listed]:
            raise TrackmineError(
                f"{file}: {len(strays):,} of {len(used):,} annotations name no {kind} that the file lists, "
                f"such as annotation {strays[0]} with the {kind}_id {used[strays[0]]!r}; list it, or remove them"
            )
    _repair_sizes(file, coco.annotations)
    return coco


def _listed(file: Location, entries: list[tuple[int | str, str]]) -> dict[int | str, str]:
    names = dict(entries)
    for key, name in entries:
        if names[key] != name:
            raise TrackmineError(f"{file} gives the id {key!r} to both {name!r} and {names[key]!r}; renumber one")
    return names


def _repair_sizes(file: Location, annotations: list[CocoAnnotation]) -> None:
    """Labelling tools store a box that was dragged up or to the left from its far corner, with a negative size."""
    backwards = [entry for entry in annotations if min(entry.bbox[2:]) < 0]
    if backwards:
        message = "%s: %d boxes have a negative size, such as %s; they are read as drawn from the opposite corner"
        logging.getLogger(__name__).warning(message, file, len(backwards), list(backwards[0].bbox))
    for entry in backwards:
        x, y, width, height = entry.bbox
        entry.bbox = x + min(width, 0), y + min(height, 0), abs(width), abs(height)
