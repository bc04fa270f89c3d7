"""Chooses the frames of an export, one sequence at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackmine.errors import TrackmineError
from trackmine.export.splitting import SplitCandidate, TimeCut, split_sequences
from trackmine.geometry.boxes import Boxes, iou
from trackmine.schemas.settings.export import ExportSettings
from trackmine.schemas.tables import BOX_COLUMNS

_PLANNED = pa.schema([("sequence", pa.string()), ("time", pa.float64()), ("split", pa.string())])

# Boxes are cut to the frame, and one that leaves less than a pixel is no annotation.
BOXES_SQL = """
    FROM (
        SELECT exported.* REPLACE (doubtful OR greatest(x2 - x1, y2 - y1) < min_size AS doubtful),
            shown.* EXCLUDE (sequence), mask,
            greatest(x1, 0) AS x1, greatest(y1, 0) AS y1, least(x2, width) AS x2, least(y2, height) AS y2
        FROM observations JOIN exported USING (track_id, sequence) JOIN {frames} AS shown USING (sequence, frame)
    ) WHERE x2 - x1 >= 1 AND y2 - y1 >= 1
"""

MISSING = "is no longer at its path; give `trackmine mine` its new place"
NO_RECORDING = "its recording is no longer at its path"
NO_BOX = "it has no box inside a frame"
BESIDE_DOUBT = "each of its frames holds a doubtful box, which the format cannot mark"
IN_GAP = "it lies in the gap between train and validation"


@dataclass(frozen=True)
class FrameChoice:
    split: str
    """`sequence`, `time` or `none`."""
    doubtful_frames: int
    """Frames ruled out because the format cannot mark a doubtful box."""


def choose_frames(
    connection: duckdb.DuckDBPyConnection,
    settings: ExportSettings,
    consecutive: bool,
    marks_doubt: bool,
    missing: list[str],
) -> FrameChoice:
    """Choose the frames that show the chosen tracks, and make two tables.

    `planned` has the rows of `frames` to export, with their `split` and an `id` from 1. `left_out` has the chosen
    tracks that are in none of them, with a `reason`. No frame comes from the `missing` sequences.
    """
    connection.execute("CREATE TABLE missing AS SELECT unnest(?::TEXT[]) AS sequence", [missing])
    connection.execute(
        f"""
        CREATE TABLE chosen_boxes AS
        SELECT place, time, number, frame = representative_frame AS best, x1, y1, x2, y2,
            coalesce(detected, true) AS preferred,
            {"false" if marks_doubt else "bool_or(doubtful) OVER (PARTITION BY place, frame)"} AS ruled_out, chosen
        FROM ({BOXES_SQL.format(frames="frames")})
        JOIN (SELECT sequence, row_number() OVER (ORDER BY sequence)::INT AS place FROM sequences) USING (sequence)
        LEFT JOIN (SELECT sequence, frame, count(score) > 0 AS detected FROM found_boxes GROUP BY ALL)
            USING (sequence, frame)
        WHERE sequence NOT IN (FROM missing) ORDER BY place;
        DELETE FROM chosen_boxes WHERE NOT chosen
        """
    )
    [(ruled_out,)] = connection.sql("SELECT count(DISTINCT (place, time)) FROM chosen_boxes WHERE ruled_out").fetchall()
    candidates = dict(_candidates(connection))
    if not candidates:
        raise TrackmineError(
            f"all {ruled_out} frames hold a doubtful track, which YOLO cannot mark; "
            "export fewer classes, lower --min-score, or use --format coco"
            if ruled_out
            else f"{missing[0]} {MISSING}; --no-images writes the labels alone"
            if missing
            else "the chosen tracks have no box inside a frame"
        )
    split, cuts = split_sequences(list(candidates.values()), settings)
    parts = []
    for place, candidate in candidates.items():
        rows = connection.sql(f"FROM chosen_boxes WHERE place = {place} AND NOT ruled_out ORDER BY time")
        for side, times in _sides(rows.to_arrow_table(), cuts[candidate.name], settings, consecutive):
            parts.append(pa.table([[candidate.name] * len(times), times, [side] * len(times)], schema=_PLANNED))
    connection.register("kept", pa.concat_tables(parts))
    spans = "SELECT sequence, split, min(time) AS first, max(time) AS last FROM kept GROUP BY ALL"
    choice = (
        f"({spans}) USING (sequence) WHERE time BETWEEN first AND last"
        if consecutive
        else "kept USING (sequence, time)"
    )
    connection.execute(
        f"""
        CREATE TABLE planned AS SELECT split, sequence, frame, time, width, height, locator,
            row_number() OVER (ORDER BY split, sequence, frame) AS id
        FROM frames JOIN {choice};
        CREATE TABLE left_out AS SELECT track_id, sequence, category,
            CASE WHEN sequence IN (FROM missing) THEN '{NO_RECORDING}' WHEN blocked IS NULL THEN '{NO_BOX}'
                WHEN blocked THEN '{BESIDE_DOUBT}' ELSE '{IN_GAP}' END AS reason
        FROM exported ANTI JOIN ({BOXES_SQL.format(frames="planned")}) USING (number)
        LEFT JOIN (SELECT number, bool_and(ruled_out) AS blocked FROM chosen_boxes GROUP BY 1) USING (number)
        WHERE chosen ORDER BY number;
        DROP TABLE chosen_boxes
        """
    )
    return FrameChoice(split, ruled_out)


def _candidates(connection: duckdb.DuckDBPyConnection) -> Iterator[tuple[int, SplitCandidate]]:
    found = connection.sql(
        """
        SELECT place, sequence, list_sort(list(DISTINCT time)), list(DISTINCT category)
        FROM chosen_boxes JOIN exported USING (number) WHERE NOT ruled_out GROUP BY ALL ORDER BY place
        """
    )
    for place, name, times, classes in found.fetchall():
        yield place, SplitCandidate(name, np.array(times), frozenset(classes))


def _sides(
    rows: pa.Table, cut: TimeCut, settings: ExportSettings, consecutive: bool
) -> Iterator[tuple[str, np.ndarray]]:
    for side, condition in (("train", pc.field("time") < cut.train_end), ("val", pc.field("time") >= cut.val_start)):
        own = {
            name: column.to_numpy()
            for name, column in zip(rows.column_names, rows.filter(condition).columns, strict=True)
        }
        if consecutive or not settings.thin:
            yield side, np.unique(own["time"])
        else:
            boxes = np.stack([own[edge] for edge in BOX_COLUMNS], 1)
            limits = settings.min_interval, settings.max_overlap
            yield side, thin(own["time"], own["number"], boxes, own["best"], own["preferred"], *limits)


def thin(
    time: np.ndarray,
    track: np.ndarray,
    boxes: Boxes,
    best: np.ndarray,
    preferred: np.ndarray,
    min_interval: float,
    max_overlap: float,
) -> np.ndarray:
    """Drop frames that add little, and give the times of the rest. The rows are one sequence's boxes, by time.

    A `preferred` frame is kept once `min_interval` has passed, if a track is new or has moved since it was last kept.
    Those are all but the frames on which `autolabel` only interpolated. A track that falls between kept frames
    brings the frame at which `best` is true, or else its first.
    """
    _, first_rows, track = np.unique(track, return_index=True, return_inverse=True)
    last_kept = np.zeros((len(first_rows), 4), np.float32)
    seen = np.zeros(len(first_rows), bool)
    kept = []

    def keep(rows: slice) -> None:
        kept.append(time[rows.start])
        last_kept[track[rows]], seen[track[rows]] = boxes[rows], True

    def frame_at(row: int) -> slice:
        return slice(np.searchsorted(time, time[row]), np.searchsorted(time, time[row], "right"))

    row = 0
    while row < len(time):
        rows = frame_at(row)
        row = rows.stop
        if preferred[rows.start] and (iou(boxes[rows], last_kept[track[rows]]) <= max_overlap).any():
            keep(rows)
            # The allowance is for clocks like 0.1 * 3, which is not 0.3.
            row = max(row, int(np.searchsorted(time, kept[-1] + min_interval - 1e-6)))
    first_rows[track[best]] = np.flatnonzero(best)
    for row in np.sort(first_rows[~seen]):
        if not seen[track[row]]:
            keep(frame_at(row))
    return np.sort(kept)
