"""What a job will be given, decided before any pixel is read."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from trackmine.detectors.teacher.detector import tiles
from trackmine.geometry.boxes import areas, centres, clip, iou_matrix, sizes, suppress
from trackmine.geometry.shown_shape import scale_boxes, shown_size
from trackmine.geometry.sizes import InputSize
from trackmine.jobs.examples import Annotation, BoxSource, Example, pack_mask
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.sources.digests import digest
from trackmine.sources.read import fetch_frames
from trackmine.sources.source import Size
from trackmine.training.backgrounds import background_masks
from trackmine.training.cyclists import with_bicycles
from trackmine.training.holding_out import hold_out

Row = dict[str, Any]

_SAME_OBJECT_IOU = 0.7
_MIN_VISIBLE = 0.5  # of a positive that a window cuts


class Picture(NamedTuple):
    """An example's image is a `window` of a frame, in square pixels. It is scaled as the whole frame would be."""

    image: str
    frame: np.ndarray
    window: tuple[int, ...]


class Place(NamedTuple):
    """Where an example's image is from."""

    fingerprint: str
    frame: int
    window: tuple[float, ...]
    """In stored pixels."""


@dataclass(frozen=True)
class RunFrames:
    """The frames that were chosen from a run, and the boxes in them: see `track_roles`."""

    recordings: Mapping[str, Sequence]
    frames: list[Row]
    boxes: list[Row]
    """Of tracks."""
    given: list[Row]
    """Those that were approved, answered for, or guessed from a class's name."""
    riders: Mapping[str, str]

    def sizes(self, frame: Row) -> tuple[Size, Size]:
        """Give a frame's size in stored pixels, as its boxes are, and in square ones, as a detector sees it."""
        stored = frame["width"], frame["height"]
        return stored, shown_size(*stored, self.recordings[frame["sequence"]].pixel_aspect)


@dataclass
class TrainingSet:
    input_size: InputSize
    window: float = 1.0
    """The side of the part of a frame that an example shows, as a share of the frame's longer side."""
    examples: list[Example] = field(default_factory=list)
    pictures: list[Callable[[], Iterator[Picture]]] = field(default_factory=list)
    places: dict[str, Place] = field(default_factory=dict)

    @property
    def trained(self) -> list[str]:
        """The classes that the runs have positives of, and then those that only a labelled data set has."""
        ordered = sorted((not each.from_run, label) for each in self.examples for label in each.labels("positive"))
        return list(dict.fromkeys(label for _, label in ordered))

    def image_name(self, *identity: object) -> str:
        return f"{digest(*identity, self.input_size)}.jpg"


def add_run(dataset: TrainingSet, run: RunFrames, held_out: float, partial_labels: bool) -> None:
    """Add a run's frames as examples, with a share of them held out. `partial_labels` gives them background masks."""
    boxes, given = _by_frame(run.boxes), _by_frame(run.given)
    annotations = [
        _annotations(with_bicycles(boxes[place], run.riders), given[place], row)
        for row in run.frames
        for place in [(row["sequence"], row["frame"])]
    ]
    labels = [[each.label for each in own if each.role == "positive"] for own in annotations]
    names = sorted({name for own in labels for name in own})
    counts = np.array([[own.count(name) for name in names] for own in labels])
    split = hold_out(
        [row["sequence"] for row in run.frames], np.array([row["time"] for row in run.frames]), counts, held_out
    )
    masks = map(pack_mask, background_masks(run.frames, annotations)) if partial_labels else [""] * len(annotations)
    wanted: dict[str, dict[str, list[tuple[str, tuple[int, ...]]]]] = defaultdict(lambda: defaultdict(list))
    for index, (row, own, background) in enumerate(zip(run.frames, annotations, masks, strict=True)):
        if not (split.training[index] or split.held_out[index]):
            continue
        (stored, shown), origin = run.sizes(row), (run.recordings[row["sequence"]].fingerprint, row["frame"])
        for window in _windows(row, shown, own, dataset.window):
            if (name := dataset.image_name(*origin, window)) in dataset.places:  # runs may share a recording
                continue
            dataset.places[name] = Place(*origin, tuple(scale_boxes(np.array(window), shown, stored).tolist()))
            wanted[row["sequence"]][row["locator"]].append((name, window))
            dataset.examples.append(
                Example(
                    name,
                    f"{row['sequence']}, frame {row['frame']}",
                    _within(own, np.divide(window, shown * 2)),
                    background,
                    complete=tuple(row["approved"]),
                    held_out=bool(split.held_out[index]),
                    stretch=split.stretches[index],
                )
            )
    dataset.pictures += [partial(_pictures, run.recordings[sequence], own) for sequence, own in wanted.items()]


def _by_frame(rows: list[Row]) -> dict[tuple[str, int], list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["sequence"], row["frame"]].append(row)
    return grouped


def _annotations(rows: list[Row], given: list[Row], frame: Row) -> tuple[Annotation, ...]:
    """For a class that is approved on the frame, only the approved boxes count."""
    said = [Annotation(row["role"], _shares(row, frame), row["class"], row["track_id"], row["source"]) for row in given]
    positives = [each for each in said if each.role == "positive" and each.source == "exact"]
    others = [Annotation("ignored", _shares(found, frame)) for found in frame["detections"] or ()]
    others += [each for each in said if each not in positives]
    for row in (row for row in rows if row["class"] not in frame["approved"]):
        own = Annotation("ignored", _shares(row, frame), row["class"] or "", row["track_id"])
        others += [own._replace(role="negative", label=name) for name in row["negative"]]
        # Where the oracle missed a known object, its propagated box is seldom tight enough to learn from.
        if row["positive"] and (row["measured"] or not row["from_oracle"]):
            measured: BoxSource = "exact" if row["exact"] else "measured"
            positives.append(own._replace(role="positive", source=measured if row["measured"] else "propagated"))
        else:
            others.append(own)
    # Two tracks of one object would teach a detector to find it twice.
    boxes = np.array([each.box for each in positives]).reshape(-1, 4)
    is_mined = [each.label not in frame["approved"] for each in positives]
    return *(
        positives[index] for index in suppress((iou_matrix(boxes, boxes) > _SAME_OBJECT_IOU) & np.array(is_mined, bool))
    ), *others


def _shares(box: Row, frame: Row) -> tuple[float, ...]:
    return tuple(round(box[edge] / frame["width" if edge[0] == "x" else "height"], 5) for edge in BOX_COLUMNS)


def _windows(frame: Row, shown: Size, annotations: tuple[Annotation, ...], share: float) -> list[tuple[int, ...]]:
    """One window, around an annotated object if there is one. An approved frame is covered whole."""
    size, every = np.array(shown), tiles(*shown, share)
    if frame["approved"] or len(every) == 1:
        return list(every)
    random, extent = np.random.default_rng(frame["frame"]), sizes(np.array(every[0]))
    objects = [each.box for each in annotations if each.role != "ignored"]
    centre = (
        centres(random.choice(objects)) * size + random.uniform(-0.3, 0.3, 2) * extent
        if objects
        else random.random(2) * size
    )
    corner = np.clip(centre - extent / 2, 0, size - extent).astype(int)
    return [(*corner.tolist(), *(corner + extent).tolist())]


def _within(annotations: tuple[Annotation, ...], window: np.ndarray) -> tuple[Annotation, ...]:
    whole = (np.reshape([each.box for each in annotations], (-1, 4)) - np.tile(window[:2], 2)) / np.tile(
        sizes(window), 2
    )
    boxes = clip(whole, 1, 1).round(5)
    is_cut = areas(boxes) < _MIN_VISIBLE * areas(whole)
    return tuple(
        each._replace(box=tuple(box.tolist()), role="ignored" if cut and each.role == "positive" else each.role)
        for each, box, cut in zip(annotations, boxes, is_cut, strict=True)
        if areas(box)
    )


def _pictures(recording: Sequence, wanted: Mapping[str, list[tuple[str, tuple[int, ...]]]]) -> Iterator[Picture]:
    for images, frame in zip(wanted.values(), fetch_frames(recording, list(wanted)), strict=True):
        pixels = frame.read(frame.shown_size)
        yield from (Picture(name, pixels, window) for name, window in images)
