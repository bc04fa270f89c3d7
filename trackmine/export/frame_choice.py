"""Chooses the frames of an export, one sequence at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.export.class_coverage import cover_classes
from trackmine.export.dataset import LabelFormat
from trackmine.export.queries import fetch
from trackmine.export.sequence_boxes import ExportBoxes, SequenceBoxes
from trackmine.export.splitting import GAP, TRAIN, VAL, SplitCandidate, split_sequences
from trackmine.export.thinning import thin
from trackmine.export.track_choice import TrackChoice
from trackmine.schemas.settings.export import ExportSettings

_KEPT = pa.schema([("sequence", pa.string()), ("time", pa.float64()), ("split", pa.string())])

MISSING = "is no longer at its path; give `trackmine mine` its new place"
NO_RECORDING = "its recording is no longer at its path"
NO_BOX = "it has no box inside a frame"
REPLACED = "another track, or an approved frame, has taken its place"
BESIDE_DOUBT = "each of its frames holds a doubtful box, which the format cannot mark"
IN_GAP = "it lies in the gap between train and validation"


@dataclass(frozen=True)
class FrameChoice:
    frames: pa.Table
    """The `split`, `sequence`, `frame`, `time`, `width`, `height` and `locator` of each, in the order of those."""
    split: str
    """`sequence`, `time` or `none`."""
    gap: float
    """The seconds left out before the validation frames, in a split by time."""
    approved: int
    """How many of the frames the user has approved."""
    doubtful_frames: int
    """Frames ruled out because the format cannot mark a doubtful box."""
    left_out: pa.Table
    """The `track_id`, `sequence` and `category` of each chosen track that is in no frame, and the `reason`."""


def choose_frames(
    connection: duckdb.DuckDBPyConnection,
    choice: TrackChoice,
    boxes: ExportBoxes,
    settings: ExportSettings,
    form: LabelFormat,
    missing: Collection[str],
) -> FrameChoice:
    """Choose the approved frames, and then those that show the chosen tracks. `missing` recordings have no `boxes`."""
    usable, ruled_out = {}, 0
    for name, own in boxes.sequences.items():
        rows, blocked = own.rows[own.rows["chosen"]], own.rows["time"][own.rows["doubtful"] & (not form.marks_doubt)]
        ruled_out += int(np.isin(np.union1d(rows["time"], own.approved_times), blocked).sum())
        rows, approved = rows[~np.isin(rows["time"], blocked)], np.setdiff1d(own.approved_times, blocked)
        if len(rows) or len(approved):
            usable[name] = SequenceBoxes(rows, approved, own.interpolated)
    if not usable:
        raise TrackmineError(
            f"all {ruled_out} frames hold a doubtful track, which YOLO cannot mark; "
            "export fewer classes, lower --min-score, or use --format coco"
            if ruled_out
            else f"{min(missing)} {MISSING}; --no-images writes the labels alone"
            if missing
            else "the chosen tracks have no box inside a frame"
        )
    candidates = [
        SplitCandidate(name, np.union1d(own.rows["time"], own.approved_times), own.rows[~own.rows["doubtful"]])
        for name, own in usable.items()
    ]
    split = split_sequences(candidates, settings, form.needs_validation)
    split, thins = cover_classes(split, candidates, settings, form.consecutive), settings.thin and not form.consecutive
    shown = np.append(choice.tracks["representative_frame"].fill_null(-1).to_numpy(), -1)
    parts = [
        pa.table([[each.name] * len(times), times, [side] * len(times)], schema=_KEPT)
        for each in candidates
        for side, times in _sides(usable[each.name], each.times, split.sides[each.name], shown, settings, thins)
    ]
    spans = "(SELECT sequence, split, min(time) AS first, max(time) AS last FROM kept GROUP BY ALL)"
    kept = (
        f"{spans} USING (sequence) WHERE time BETWEEN first AND last"
        if form.consecutive
        else "kept USING (sequence, time)"
    )
    sql = f"SELECT split, sequence, frame, time, width, height, locator FROM frames JOIN {kept} ORDER BY 1, 2, 3"
    frames = fetch(connection, sql, kept=pa.concat_tables(parts))
    left_out, count = (
        _left_out(choice, boxes, usable, frames, missing),
        sum(len(own.approved_times) for own in usable.values()),
    )
    return FrameChoice(frames, split.way, split.gap, count, ruled_out, left_out)


def _sides(
    boxes: SequenceBoxes, times: np.ndarray, sides: np.ndarray, shown: np.ndarray, settings: ExportSettings, thins: bool
) -> Iterator[tuple[str, np.ndarray]]:
    """An approved frame in the gap is never dropped: it goes to the nearer side."""
    placed = sides != GAP
    nearer = np.interp(times, times[placed], sides[placed]).round()
    sides = np.where(np.isin(times, boxes.approved_times), nearer, sides)
    for side, own in (("train", times[sides == TRAIN]), ("val", times[sides == VAL])):
        rows, approved = boxes.rows[np.isin(boxes.rows["time"], own)], np.intersect1d(boxes.approved_times, own)
        if not thins:
            yield side, own
            continue
        best = rows["frame"] == shown[np.minimum(rows["track"], len(shown) - 1)]
        preferred, limits = ~np.isin(rows["frame"], boxes.interpolated), (settings.min_interval, settings.max_overlap)
        yield side, thin(rows["time"].copy(), rows["track"], rows["box"], best, preferred, *limits, approved)


def _left_out(
    choice: TrackChoice,
    boxes: ExportBoxes,
    usable: dict[str, SequenceBoxes],
    frames: pa.Table,
    missing: Collection[str],
) -> pa.Table:
    reasons = np.full(len(boxes.track_ids), REPLACED, object)
    reasons[list(boxes.outside)] = NO_BOX
    planned = frames.group_by("sequence").aggregate([("frame", "list")]).to_pydict()
    exported = dict(zip(planned["sequence"], planned["frame_list"], strict=True))
    for name, own in boxes.sequences.items():
        reasons[own.rows["track"]] = BESIDE_DOUBT
        reasons[usable[name].rows["track"] if name in usable else []] = IN_GAP
        reasons[own.rows["track"][np.isin(own.rows["frame"], exported.get(name, []))]] = None
    tracks = choice.tracks
    reasons = np.where(np.isin(tracks["sequence"].to_numpy(), list(missing)), NO_RECORDING, reasons[: len(tracks)])
    tracks = tracks.append_column("reason", pa.array(reasons, pa.string())).filter(tracks["chosen"])
    return tracks.select(["track_id", "sequence", "category", "reason"]).drop_null()
