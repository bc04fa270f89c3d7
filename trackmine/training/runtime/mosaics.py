"""Views of a job's images: whole, in strips that show objects at other sizes and places, or close up."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from trackmine.geometry.boxes import sizes
from trackmine.training.runtime.examples import GRID, Example, Mark, pack_mask

_SCALES = (0.35, 1.3)  # mostly shrinking: a track is surest when it is near, and a detector is weakest far away
_MIN_SIDE = 22  # pixels, as the root of the area, below which an object is not shrunk
_MIN_VISIBLE = 0.6  # of a taught box that a strip cuts
_STRIP_ASPECT = 0.8
_CLOSE_UP = (640, 480)
_MAX_ZOOM = 4.0
_GREY = (124, 116, 104)


class Strip(NamedTuple):
    """An image that is resized to `size` and moved by `offset`, and of which the columns `left` to `right` show."""

    image: str
    mirrored: bool
    size: tuple[int, int]
    offset: tuple[int, int]
    left: int
    right: int


@dataclass(frozen=True)
class View:
    labels: Example
    size: tuple[int, int]
    strips: tuple[Strip, ...]
    strange: bool = False
    """Upside down, and in false colours."""

    def pixels(self, images: Path) -> np.ndarray:
        canvas = Image.new("RGB", self.size, _GREY)
        for strip in self.strips:
            with Image.open(images / strip.image) as picture:
                _paste(canvas, ImageOps.mirror(picture) if strip.mirrored else picture, strip)
        return np.array(canvas)[::-1, :, [1, 2, 0]] if self.strange else np.array(canvas)


def whole(example: Example, images: Path) -> View:
    size = _size(example, images)
    return View(example, size, (Strip(example.image, example.mirrored, size, (0, 0), 0, size[0]),))


def mosaics(
    examples: Sequence[Example], images: Path, favoured: Collection[str], count: int, seed: int
) -> Iterator[View]:
    """Each strip is cut around one object. The `favoured` classes share half of the strips evenly.

    The others share the rest by the root of their numbers of tracks.
    """
    random, by_track = np.random.default_rng(seed), defaultdict(list)
    for example in examples:
        for mark in example.marks:
            if mark.role in ("taught", "rejected"):
                by_track[mark.label, mark.track].append((example, np.array(mark.box)))
    tracks = list(by_track.values())
    names, classes, counts = np.unique([label for label, _ in by_track], return_inverse=True, return_counts=True)
    first = np.isin(names, list(favoured))
    shares = np.where(first, 1 / max(first.sum(), 1), counts**0.5 / max((counts**0.5)[~first].sum(), 1))
    weights = (shares / counts)[classes]

    for _ in range(count):
        width, height = size = _size(examples[int(random.integers(len(examples)))], images)
        parts = max(2, round(width / height / _STRIP_ASPECT))
        edges = np.arange(parts + 1) + np.pad(random.uniform(-0.3, 0.3, parts - 1), 1)
        strips = []
        for left, right in pairwise((edges / parts * width).round().astype(int).tolist()):
            track = tracks[random.choice(len(tracks), p=weights / weights.sum())]
            example, box = track[random.integers(len(track))]
            if random.random() < 0.5:
                example, box = example.mirror(), np.array([1 - box[2], box[1], 1 - box[0], box[3]])
            strips.append((example, _cut(example, box, _size(example, images), left, right, height, random)))
        yield View(_labels(strips, size), size, tuple(strip for _, strip in strips))


def close_ups(examples: Sequence[Example], images: Path, count: int, seed: int) -> Iterator[View]:
    """Unlabelled pictures that are as unlike the video as it allows. They stand in for the classes that it lacks."""
    random = np.random.default_rng(seed)
    for index in range(count):
        example, size = examples[int(random.integers(len(examples)))], _CLOSE_UP if index % 4 else _CLOSE_UP[::-1]
        original = np.array(_size(example, images))
        resized = np.ceil(original * (size / original).max() * _MAX_ZOOM ** random.random()).astype(int)
        x, y = (-random.integers(resized - size, endpoint=True)).tolist()
        strip = Strip(example.image, False, (int(resized[0]), int(resized[1])), (x, y), 0, size[0])
        yield View(Example("", "a close-up", ()), size, (strip,), strange=index % 2 == 1)


def _cut(
    example: Example,
    box: np.ndarray,
    size: tuple[int, int],
    left: int,
    right: int,
    height: int,
    random: np.random.Generator,
) -> Strip:
    """A strip that holds `box`, at about the height in the frame at which it was."""
    across, down = sizes(box) * size
    most = min(_SCALES[1], (right - left) / across, height / down)
    least = min(most, 1, max(_SCALES[0], _MIN_SIDE / np.sqrt(across * down)))
    resized = np.ceil(np.multiply(size, np.exp(random.uniform(np.log(least), np.log(most)))))
    x1, y1, x2, y2 = box * np.tile(resized, 2)
    x = _between(random.uniform(left - x1, max(left - x1, right - x2)), left, right - resized[0])
    y = _between((box[1] + box[3] + random.uniform(-0.2, 0.2)) / 2 * height - (y1 + y2) / 2, 0, height - resized[1])
    return Strip(example.image, example.mirrored, (int(resized[0]), int(resized[1])), (x, y), left, right)


def _between(value: float, one: float, other: float) -> int:
    return round(sorted((value, one, other))[1])


def _labels(strips: Sequence[tuple[Example, Strip]], size: tuple[int, int]) -> Example:
    marks: list[Mark] = []
    for example, strip in strips:
        window = np.array([(strip.left, 0), (strip.right, size[1])])
        for mark in example.marks:
            moved = np.reshape(mark.box, (2, 2)) * strip.size + strip.offset
            shown = moved.clip(*window)
            if area := np.diff(shown, axis=0).prod():
                unclear = area < _MIN_VISIBLE * np.diff(moved, axis=0).prod()
                role = "spared" if unclear and mark.role == "taught" else mark.role
                marks.append(mark._replace(role=role, box=tuple((shown / size).ravel().tolist())))

    def joined(masks: Sequence[str]) -> str:
        canvas = Image.new("1", size, 1)  # the padding is background too
        for (example, strip), mask in zip(strips, masks, strict=True):
            _paste(canvas, Image.fromarray(example.unpack(mask)), strip)
        return pack_mask(np.asarray(canvas.resize((GRID, GRID))))

    parts = [example for example, _ in strips]
    unlike = {name: joined([part.unlike[name] for part in parts]) for name in parts[0].unlike}
    background = joined([part.background for part in parts])
    return Example("", "a mosaic", tuple(marks), background, parts[0].complete, unlike=unlike)


def _paste(canvas: Image.Image, picture: Image.Image, strip: Strip) -> None:
    shown = canvas.crop((strip.left, 0, strip.right, canvas.height))
    shown.paste(picture.resize(strip.size), (strip.offset[0] - strip.left, strip.offset[1]))
    canvas.paste(shown, (strip.left, 0))


def _size(example: Example, images: Path) -> tuple[int, int]:
    with Image.open(images / example.image) as picture:
        return picture.size
