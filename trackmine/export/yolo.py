"""YOLO's format, as Ultralytics lays it out."""

import yaml

from trackmine.export.dataset import Annotation, Dataset, Picture


class Yolo:
    consecutive = False
    marks_doubt = False

    def image_path(self, picture: Picture) -> str:
        return f"images/{picture.split}/{picture.stem}.jpg"

    def label_paths(self, dataset: Dataset) -> list[str]:
        return ["data.yaml", *map(_labels, dataset.pictures)]

    def write_labels(self, dataset: Dataset) -> None:
        class_ids = {name: number for number, name in enumerate(dataset.classes)}
        for picture, boxes in dataset.annotated():
            dataset.write_lines(_labels(picture), (_line(class_ids[box.category], box, picture) for box in boxes))
        # Without a `path`, readers look beside this file, so the folder can be moved.
        description = {split: f"images/{split}" for split in dataset.splits} | {"names": dict(enumerate(class_ids))}
        with dataset.text("data.yaml") as file:
            yaml.safe_dump(description, file, allow_unicode=True, sort_keys=False)


def _labels(picture: Picture) -> str:
    return f"labels/{picture.split}/{picture.stem}.txt"


def _line(class_id: int, box: Annotation, picture: Picture) -> str:
    x, y = (box.x1 + box.x2) / 2 / picture.width, (box.y1 + box.y2) / 2 / picture.height
    width, height = (box.x2 - box.x1) / picture.width, (box.y2 - box.y1) / picture.height
    return f"{class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}"
