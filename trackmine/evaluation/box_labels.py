"""Labelled boxes: a folder of KITTI object labels, a COCO file, or KITTI or MOT tracks."""

import math
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from trackmine.errors import TrackmineError
from trackmine.evaluation.track_labels import read_track_labels
from trackmine.files import Location
from trackmine.geometry.boxes import Boxes
from trackmine.sources.coco_labels import read_coco

_KITTI_NUMBERS = 14  # a file of results has a score as well


@dataclass(frozen=True)
class BoxLabels:
    names: list[str]
    """Every labelled image, with or without a box: its file's name less the suffix, or a video's frame number."""
    images: np.ndarray
    """For each box, a position in `names`."""
    classes: np.ndarray
    """In lower case."""
    boxes: Boxes
    truncation: np.ndarray
    occlusion: np.ndarray
    crowds: np.ndarray
    style: str
    """kitti, mot or coco: whose rules apply."""
    is_video: bool = False

    def only(self, names: list[str]) -> "BoxLabels":
        """The labels of these images. One that was not listed is taken to be empty."""
        places = {name: place for place, name in enumerate(names)}
        images = np.array([places.get(name, -1) for name in self.names], int)[self.images]
        kept = {
            key: getattr(self, key)[images >= 0] for key in ("classes", "boxes", "truncation", "occlusion", "crowds")
        }
        return replace(self, names=names, images=images[images >= 0], **kept)


def image_name(file: str) -> str:
    return PurePosixPath(file.replace("\\", "/")).stem


def read_box_labels(where: Location) -> BoxLabels:
    if where.filesystem.isdir(where.path):
        return _kitti_objects(where)
    if where.name.casefold().endswith(".json"):
        return _coco(where)
    tracks = read_track_labels(where)
    frames, images = np.unique(tracks.frames, return_inverse=True)
    columns = tracks.classes, tracks.boxes, tracks.truncation, tracks.occlusion, np.zeros(len(images), bool)
    return BoxLabels([str(frame) for frame in frames], images, *columns, tracks.style, is_video=True)


def _coco(file: Location) -> BoxLabels:
    coco = read_coco(file)
    names = [image_name(image.file_name) for image in coco.images]
    if len(set(names)) < len(names):
        raise TrackmineError(f"{file} lists two images of one name, which detections cannot tell apart; rename them")
    places = {image.id: place for place, image in enumerate(coco.images)}
    classes = {category.id: category.name.casefold() for category in coco.categories}
    boxes = np.array([entry.bbox for entry in coco.annotations]).reshape(-1, 4)
    return BoxLabels(
        names,
        np.array([places[entry.image_id] for entry in coco.annotations], int),
        np.array([classes[entry.category_id] for entry in coco.annotations], str),
        np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        np.zeros(len(boxes)),
        np.zeros(len(boxes)),
        np.array([entry.iscrowd for entry in coco.annotations], bool),
        "coco",
    )


def _kitti_objects(root: Location) -> BoxLabels:
    folder = next((place for place in (root / "training/label_2", root / "label_2") if place.exists()), root)
    files = [name for name in folder.names() if name.casefold().endswith(".txt") and not name.startswith(".")]
    if not files:
        raise TrackmineError(f"{root} holds no KITTI object labels; give a label_2 folder, or a file of labels")
    rows = [(place, *row) for place, name in enumerate(files) for row in _kitti_rows(folder / name)]
    numbers = np.array([row[2] for row in rows]).reshape(-1, 7)
    images, classes = np.array([row[0] for row in rows], int), np.array([row[1] for row in rows], str)
    columns = numbers[:, 3:], numbers[:, 0], numbers[:, 1], np.zeros(len(rows), bool)
    return BoxLabels([image_name(name) for name in files], images, classes, *columns, "kitti")


def _kitti_rows(file: Location) -> list[tuple[str, list[float]]]:
    try:
        lines = file.read_bytes().decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise TrackmineError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    rows = []
    for number, line in enumerate(lines, 1):
        if not (words := line.split()):
            continue
        try:
            values = [float(word) for word in words[1:]]
        except ValueError:
            values = []
        if len(values) not in (_KITTI_NUMBERS, _KITTI_NUMBERS + 1) or not all(map(math.isfinite, values)):
            raise TrackmineError(
                f"{file}, line {number}: a KITTI object label is a class and 14 numbers with decimal points, "
                f"separated by spaces; it reads {line[:80]!r}"
            )
        rows.append((words[0].casefold(), values[:7]))
    return rows
