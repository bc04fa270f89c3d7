"""The formats, by name."""

from typing import Protocol

from trackmine.export.coco import Coco
from trackmine.export.dataset import Dataset, Picture
from trackmine.export.kitti import KittiObject, KittiTracking
from trackmine.export.mot import Mot
from trackmine.export.yolo import Yolo


class Format(Protocol):
    consecutive: bool
    """Whether it is for trackers, and so needs every frame."""
    marks_doubt: bool

    def image_path(self, picture: Picture) -> str: ...

    def label_paths(self, dataset: Dataset) -> list[str]:
        """Every file that `write_labels` writes."""

    def write_labels(self, dataset: Dataset) -> None: ...


FORMATS: dict[str, Format] = {
    "coco": Coco(),
    "yolo": Yolo(),
    "mot": Mot(),
    "kitti": KittiObject(),
    "kitti-tracking": KittiTracking(),
}
