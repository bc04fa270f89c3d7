"""Score a detector's boxes against a user's own labels."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackmine.errors import TrackmineError
from trackmine.evaluation.box_labels import BoxLabels, image_name, read_box_labels
from trackmine.evaluation.detections import AveragePrecision, ScoredBoxes, score_detections
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.store.detections import read_detections


def evaluate_detections(
    detections: PathOrUrl,
    labels: PathOrUrl,
    *,
    sequence: str | None = None,
    classes: Mapping[str, str] | None = None,
    iou: Sequence[float] = (),
    first_frame: int = 0,
    last_frame: int | None = None,
) -> dict[str, AveragePrecision]:
    """The AP of each labelled class, averaged over the `iou` thresholds.

    `classes` maps each labelled class to score to the detector's name for it. The frames limit a video's labels.
    """
    if not all(0 < threshold <= 1 for threshold in iou):
        raise TrackmineError("--iou must be above 0 and at most 1, such as 0.5")
    file, where = Location.of(detections), Location.of(labels)
    table, truth = read_detections(file), read_box_labels(where)
    table = _one_sequence(table, sequence, needed=truth.is_video)
    if truth.is_video:
        seen = [str(frame) for frame in table["frame"].to_pylist()]
        labelled = [int(name) for name in truth.names]
        last = max(labelled) if last_frame is None else last_frame
        frames = {frame for frame in (*labelled, *map(int, set(seen))) if first_frame <= frame <= last}
        truth = truth.only([str(frame) for frame in sorted(frames)])
    elif first_frame or last_frame is not None:
        raise TrackmineError(f"{where} labels single images, so --first-frame and --last-frame do not apply")
    else:
        seen = _image_names(table)
    found = _on_labelled_images(table, seen, truth)
    if len(table) and not len(found.images):
        raise TrackmineError(f"{where} labels none of the frames in {file}")
    if unseen := len(truth.names) - len(set(found.images.tolist())):
        logging.getLogger(__name__).info("%d labelled images have no detection; their objects count as missed", unseen)
    chosen = {name.casefold(): called.casefold() for name, called in (classes or {}).items()}
    scores = score_detections(found, truth, chosen, iou)
    if lacking := (chosen.keys() - scores.keys() if scores else chosen or ["object"]):
        raise TrackmineError(f"{where} has no {min(lacking)} to find; it has {', '.join(np.unique(truth.classes))}")
    return scores


def _one_sequence(table: pa.Table, asked: str | None, needed: bool) -> pa.Table:
    names = sorted(table["sequence"].unique().to_pylist())
    if asked not in names if asked is not None else needed and len(names) > 1:
        raise TrackmineError(f"say with --sequence which one is labelled: {', '.join(names[:20])}")
    return table if asked is None else table.filter(pc.field("sequence") == asked)


def _image_names(table: pa.Table) -> list[str]:
    """Without a file's name, a frame's number stands for it, as KITTI writes it."""
    images = table.select(["sequence", "frame", "file"]).group_by(["sequence", "frame", "file"]).aggregate([])
    names = {tuple(row.values()): image_name(row["file"] or f"{row['frame']:06d}") for row in images.to_pylist()}
    if len(set(names.values())) < len(names):
        raise TrackmineError("several images have one name; say with --sequence which folder is labelled")
    return [names[key] for key in zip(*(table[column].to_pylist() for column in images.column_names), strict=True)]


def _on_labelled_images(table: pa.Table, seen: list[str], truth: BoxLabels) -> ScoredBoxes:
    places = {name: place for place, name in enumerate(truth.names)}
    images = np.array([places.get(name, -1) for name in seen], int)
    table = table.filter(pa.array(images >= 0))
    return ScoredBoxes(
        images[images >= 0],
        np.array([label.casefold() for label in table["label"].to_pylist()], str),
        table["score"].to_numpy(),
        np.column_stack([table[edge].to_numpy() for edge in BOX_COLUMNS]).astype(float),
    )
