"""Which frames an export holds, worked out one sequence at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackmine.errors import TrackmineError
from trackmine.export.splitting import Candidate, Cut, split_sequences
from trackmine.export.thinning import thin
from trackmine.schemas.settings.export import ExportSettings

_EDGES = ("x1", "y1", "x2", "y2")
_PLANNED = pa.schema([("sequence", pa.string()), ("time", pa.float64()), ("split", pa.string())])

# Boxes are cut to the frame, and one that leaves less than a pixel is no annotation.
BOXES_SQL = """
    FROM (
        SELECT exported.*, shown.* EXCLUDE (sequence), mask,
            greatest(x1, 0) AS x1, greatest(y1, 0) AS y1, least(x2, width) AS x2, least(y2, height) AS y2
        FROM observations JOIN exported USING (track_id, sequence) JOIN {frames} AS shown USING (sequence, frame)
    ) WHERE x2 - x1 >= 1 AND y2 - y1 >= 1
"""


@dataclass(frozen=True)
class ExportPlan:
    split: str
    """`sequence`, `time` or `none`."""
    doubtful_frames: int
    """Frames left out because the format cannot mark a doubtful box."""


def plan_frames(
    connection: duckdb.DuckDBPyConnection, settings: ExportSettings, consecutive: bool, marks_doubt: bool
) -> ExportPlan:
    """Make the table `planned`: the rows of `frames` to export, with their `split`, and an `id` from 1."""
    connection.execute(
        f"""
        CREATE TABLE sightings AS
        SELECT place, time, number, frame = representative_frame AS best, x1, y1, x2, y2
        FROM ({BOXES_SQL.format(frames="frames")})
        JOIN (SELECT sequence, row_number() OVER (ORDER BY sequence)::INT AS place FROM sequences) USING (sequence)
        WHERE chosen ORDER BY place
        """
    )
    candidates = dict(_candidates(connection))
    if not candidates:
        raise TrackmineError("the chosen tracks have no box inside a frame")
    split, cuts = split_sequences(list(candidates.values()), settings)
    parts = []
    for place, candidate in candidates.items():
        rows = connection.sql(f"FROM sightings WHERE place = {place} ORDER BY time").to_arrow_table()
        for side, times in _sides(rows, cuts[candidate.name], settings, consecutive):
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
        DROP TABLE sightings;
        CREATE TABLE planned AS SELECT split, sequence, frame, time, width, height, locator,
            row_number() OVER (ORDER BY split, sequence, frame) AS id
        FROM frames JOIN {choice}
        """
    )
    return ExportPlan(split, 0 if marks_doubt else _drop_doubtful_frames(connection))


def _candidates(connection: duckdb.DuckDBPyConnection) -> Iterator[tuple[int, Candidate]]:
    found = connection.sql(
        """
        SELECT place, sequence, times, classes
        FROM (SELECT place, list_sort(list(time)) AS times FROM (SELECT DISTINCT place, time FROM sightings) GROUP BY 1)
        JOIN (SELECT sequence, row_number() OVER (ORDER BY sequence) AS place FROM sequences) USING (place)
        JOIN (SELECT sequence, list(DISTINCT category) AS classes FROM exported WHERE chosen GROUP BY 1)
        USING (sequence)
        ORDER BY place
        """
    )
    for place, name, times, classes in found.fetchall():
        yield place, Candidate(name, np.array(times), frozenset(classes))


def _sides(rows: pa.Table, cut: Cut, settings: ExportSettings, consecutive: bool) -> Iterator[tuple[str, np.ndarray]]:
    for side, condition in (("train", pc.field("time") < cut.train_end), ("val", pc.field("time") >= cut.val_start)):
        own = {
            name: column.to_numpy()
            for name, column in zip(rows.column_names, rows.filter(condition).columns, strict=True)
        }
        if consecutive or not settings.thin:
            yield side, np.unique(own["time"])
        else:
            boxes = np.stack([own[edge] for edge in _EDGES], 1)
            yield (
                side,
                thin(own["time"], own["number"], boxes, own["best"], settings.min_interval, settings.max_overlap),
            )


def _drop_doubtful_frames(connection: duckdb.DuckDBPyConnection) -> int:
    [(dropped,)] = connection.execute(
        f"""
        DELETE FROM planned USING ({BOXES_SQL.format(frames="planned")} AND doubtful) AS doubts
        WHERE planned.id = doubts.id
        """
    ).fetchall()
    if not connection.sql("FROM planned LIMIT 1").fetchall():
        raise TrackmineError(
            f"all {dropped} frames hold a doubtful track, which YOLO cannot mark; "
            "export fewer classes, lower --min-score, or use --format coco"
        )
    return dropped
