"""Reads the label files that come back from an annotation tool: COCO, CVAT's XML, or a ZIP of either."""

import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.sources.coco_labels import read_coco

MAX_UNPACKED_BYTES = 1 << 30


class CorrectedBox(NamedTuple):
    category: str
    box: np.ndarray
    """x1, y1, x2, y2, in the pixels of the image as the tool had it."""
    track: str | None
    """What the file's boxes of one object share."""
    crowd: bool | None = None
    """None where the format cannot say."""


@dataclass
class CorrectedImage:
    name: str | int
    """Its file name. CVAT for video has none, and gives its place in the task, from 0."""
    size: tuple[float, float] | None
    boxes: list[CorrectedBox] = field(default_factory=list)


@dataclass(frozen=True)
class CorrectedFile:
    classes: set[str]
    """Those that the file declares. It says nothing of any other."""
    images: list[CorrectedImage]


def read_corrected(file: Location) -> CorrectedFile:
    """Read a file as its suffix says."""
    readers = {".json": _read_coco, ".xml": _read_cvat, ".zip": _read_zip}
    if not file.filesystem.isfile(file.path):
        raise TrackmineError(f"{file}: there is no such file; give COCO's .json, CVAT's .xml, or a .zip of one")
    if not (reader := readers.get(PurePosixPath(file.name).suffix.lower())):
        raise TrackmineError(f"{file} is not COCO's .json, CVAT's .xml, or a .zip of one")
    return reader(file)


def _read_zip(file: Location) -> CorrectedFile:
    parts = []
    try:
        with file.open() as stream, zipfile.ZipFile(stream) as archive, tempfile.TemporaryDirectory() as scratch:
            for member in archive.infolist():
                name = PurePosixPath(member.filename).name
                if name.startswith(".") or not name.lower().endswith((".json", ".xml")):
                    continue
                if member.file_size > MAX_UNPACKED_BYTES:
                    raise TrackmineError(f"{file}: {name} is past the limit of 1 GiB; export fewer images at a time")
                Path(scratch, name).write_bytes(archive.read(member))
                try:
                    parts.append(read_corrected(Location.of(scratch) / name))
                except TrackmineError as error:
                    raise TrackmineError(str(error).replace(scratch, file.uri)) from None
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise TrackmineError(f"{file} cannot be unpacked: {error}") from None
    if not parts:
        raise TrackmineError(f"{file} holds no .json or .xml file; export as COCO 1.0 or CVAT for images 1.1")
    return CorrectedFile(set().union(*(p.classes for p in parts)), [image for p in parts for image in p.images])


def _read_coco(file: Location) -> CorrectedFile:
    coco = read_coco(file)
    names = {category.id: category.name for category in coco.categories}
    images = {
        each.id: CorrectedImage(each.file_name, (each.width, each.height) if each.width and each.height else None)
        for each in coco.images
    }
    for entry in coco.annotations:
        x, y, width, height = entry.bbox
        extra = entry.attributes if isinstance(entry.attributes, dict) else {}
        track = extra.get("track_id", entry.track_id)
        box = _upright(np.array([x, y, x + width, y + height]), float(extra.get("rotation") or 0))
        images[entry.image_id].boxes.append(
            CorrectedBox(names[entry.category_id], box, None if track is None else str(track), entry.iscrowd)
        )
    return CorrectedFile(set(names.values()), list(images.values()))


def _read_cvat(file: Location) -> CorrectedFile:
    try:
        root = ElementTree.fromstring(file.read_bytes())
        if root.tag != "annotations":
            raise ValueError(f"it starts with <{root.tag}>, not <annotations>")
        images = _cvat_images(root) if root.find("image") is not None else _cvat_video(root)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        cause = f"an element lacks {error}" if isinstance(error, KeyError) else error
        raise TrackmineError(f"{file} cannot be read as CVAT's XML: {cause}") from None
    declared = {name.text or "" for name in root.iterfind("meta//labels/label/name")}
    return CorrectedFile(declared | {box.category for image in images for box in image.boxes}, images)


def _cvat_images(root: ElementTree.Element) -> list[CorrectedImage]:
    images = []
    for element in root.iterfind("image"):
        boxes = [
            CorrectedBox(shape.attrib["label"], _cvat_box(shape), shape.findtext("attribute[@name='track_id']") or None)
            for shape in element
            if shape.tag != "tag"
        ]
        size = float(element.attrib["width"]), float(element.attrib["height"])
        images.append(CorrectedImage(element.attrib["name"], size, boxes))
    return images


def _cvat_video(root: ElementTree.Element) -> list[CorrectedImage]:
    """Read CVAT for video, which writes a track's shape on each of its frames."""
    if not (count := root.findtext("meta/*/size")) or int(root.findtext("meta/*/start_frame") or 0):
        raise ValueError("it names no image, and does not cover a whole task; export as CVAT for images 1.1")
    width, height = (root.findtext(f"meta//original_size/{side}") for side in ("width", "height"))
    size = (float(width), float(height)) if width and height else None
    images = {place: CorrectedImage(place, size) for place in range(int(count))}
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("outside") != "1":
                if (place := int(shape.attrib["frame"])) not in images:
                    raise ValueError(f"it has a shape on frame {place} of {count}; export as CVAT for images 1.1")
                images[place].boxes.append(CorrectedBox(track.attrib["label"], _cvat_box(shape), track.attrib["id"]))
    return list(images.values())


def _cvat_box(shape: ElementTree.Element) -> np.ndarray:
    """Find the upright box around a shape."""

    def numbers(*names: str) -> np.ndarray:
        return np.array([float(shape.attrib[name]) for name in names])

    if shape.tag == "box":
        corners = numbers("xtl", "ytl", "xbr", "ybr").reshape(2, 2)
    elif shape.tag == "polygon":
        corners = np.array([point.split(",") for point in shape.attrib["points"].split(";")], float)
    elif shape.tag == "mask":
        corners = numbers("left", "top") + numbers("width", "height") * [[0], [1]]
    elif shape.tag == "ellipse":
        corners = numbers("cx", "cy") + numbers("rx", "ry") * [[-1], [1]]
    else:
        raise ValueError(f"a <{shape.tag}> of {shape.get('label', 'a track')} has no box; draw one in its place")
    if not np.isfinite(corners).all():
        raise ValueError(f"a <{shape.tag}> has a coordinate that is not a number")
    return _upright(np.concatenate([corners.min(0), corners.max(0)]), float(shape.get("rotation", 0)))


def _upright(box: np.ndarray, degrees: float) -> np.ndarray:
    """Find the upright box around one that is turned about its centre."""
    if not degrees:
        return box
    corners = cv2.boxPoints((tuple((box[:2] + box[2:]) / 2), tuple(box[2:] - box[:2]), degrees))
    return np.concatenate([corners.min(0), corners.max(0)])
