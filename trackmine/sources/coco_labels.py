"""A data set's labels in COCO's format."""

from pydantic import BaseModel, FiniteFloat, ValidationError

from trackmine.errors import TrackmineError
from trackmine.files import Location

Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class CocoImage(BaseModel):
    id: int | str
    file_name: str


class CocoAnnotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: Box
    """x, y, width, height."""
    iscrowd: bool = False


class CocoCategory(BaseModel):
    id: int | str
    name: str


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[CocoAnnotation]
    categories: list[CocoCategory]


def read_coco(file: Location) -> Coco:
    """Every annotation of the result has its image and its category."""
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
    images, categories = {image.id for image in coco.images}, {category.id for category in coco.categories}
    for index, entry in enumerate(coco.annotations):
        if entry.image_id not in images or entry.category_id not in categories:
            raise TrackmineError(f"{file}: annotation {index} names an image or a category that the file does not list")
    return coco
