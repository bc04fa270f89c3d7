"""A run's keyframes as examples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from collections.abc import Sequence as Several
from functools import partial
from itertools import groupby
from typing import Any

import duckdb
import numpy as np

from trackmine.geometry.boxes import iou_matrix, suppress
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.sources.read import fetch_frames
from trackmine.store.run import Run
from trackmine.training.background import background_outside, measured_background
from trackmine.training.cyclists import CYCLIST
from trackmine.training.plan import Plan
from trackmine.training.runtime.examples import Example, Mark, pack_mask
from trackmine.training.track_choice import choose_frames, choose_tracks

Row = dict[str, Any]

_SAME_OBJECT_IOU = 0.7
_BAND_OUTLIERS = 0.02  # of a class's boxes may reach past each edge of its band of rows


def add_run(
    plan: Plan, run: Run, settings: TrainingSettings, clusters: Mapping[int, str], known: Several[str], frames: int
) -> None:
    """Add up to `frames` keyframes. `clusters` and `known` are as for `choose_tracks`."""
    with run.connect() as connection:
        choose_tracks(connection, settings, clusters, known)
        choose_frames(connection, frames)
        marks, bands = _marks(connection), _bands(connection)
        keyframes = _rows(
            connection,
            """
            SELECT sequence, frame, width, height, locator, detections, ground, overhead
            FROM picked JOIN keyframes USING (sequence, frame) JOIN frames USING (sequence, frame)
            ORDER BY sequence, frame
            """,
        )
    recordings = {sequence.name: sequence for sequence in run.manifest.sequences}
    for name, rows in groupby(keyframes, lambda row: row["sequence"]):
        images = {}
        for row in rows:
            images[row["locator"]] = image = plan.image_name(recordings[name].fingerprint, row["frame"])
            faint = [Mark("spared", _share(found | row)) for found in row["detections"] or ()]
            if row["ground"]:
                background = measured_background(row["ground"], row["overhead"])
            else:
                background = background_outside(*bands.get(name, (0, 1)))
            own = (*_one_an_object(marks[name, row["frame"]]), *faint)
            plan.examples.append(Example(image, f"{name}, frame {row['frame']}", own, pack_mask(background)))
        plan.pictures.append(partial(_pictures, plan, recordings[name], images))


def _marks(connection: duckdb.DuckDBPyConnection) -> dict[tuple[str, int], list[Mark]]:
    """By frame, with the user's own word first and then the surest."""
    rows = _rows(
        connection,
        """
        WITH seen AS (FROM observations SEMI JOIN picked USING (sequence, frame) JOIN sorted USING (track_id, sequence))
        SELECT * FROM (
            SELECT if(held_out, 'held_out', 'taught') AS role, * EXCLUDE held_out
            FROM taught SEMI JOIN picked USING (sequence, frame)
            UNION ALL BY NAME
            SELECT 'rejected' AS role, unnest(rejected) AS class, track_id, sequence, frame, x1, y1, x2, y2 FROM seen
            UNION ALL BY NAME
            SELECT 'spared' AS role, '' AS class, track_id, sequence, frame, x1, y1, x2, y2 FROM seen
            ANTI JOIN taught USING (track_id, frame)
        ) JOIN (SELECT sequence, frame, width, height FROM frames) USING (sequence, frame)
        ORDER BY named DESC, score DESC, track_id, role, class
        """,
    )
    marks = defaultdict(list)
    for row in rows:
        if row["x2"] - row["x1"] >= 1 and row["y2"] - row["y1"] >= 1:
            marks[row["sequence"], row["frame"]].append(Mark(row["role"], _share(row), row["class"], row["track_id"]))
    return marks


def _bands(connection: duckdb.DuckDBPyConnection) -> dict[str, tuple[float, float]]:
    """For each recording, the shares of the height between which the objects of every taught class lie."""
    rows = connection.sql(
        f"""
        SELECT sequence, min(top), max(bottom) FROM (
            SELECT sequence, quantile_disc(y1 / height, {_BAND_OUTLIERS}) AS top,
                quantile_disc(y2 / height, {1 - _BAND_OUTLIERS}) AS bottom
            FROM taught JOIN frames USING (sequence, frame) GROUP BY sequence, class
        ) GROUP BY sequence
        """
    ).fetchall()
    return {sequence: (top, bottom) for sequence, top, bottom in rows}


def _one_an_object(marks: list[Mark]) -> list[Mark]:
    """Two tracks of one object would teach a detector to answer twice, or leak a track that is kept out."""
    labelled = [mark for mark in marks if mark.role in ("taught", "held_out")]
    boxes = np.array([mark.box for mark in labelled]).reshape(-1, 4)
    names = np.array([mark.label for mark in labelled], str)
    riding = np.outer(names == CYCLIST, names == "person")
    kept = [labelled[i] for i in suppress((iou_matrix(boxes, boxes) > _SAME_OBJECT_IOU) & ~riding & ~riding.T)]
    return kept + [mark for mark in marks if mark not in labelled]


def _share(row: Row) -> tuple[float, ...]:
    return tuple(round(row[edge] / row["width" if edge[0] == "x" else "height"], 5) for edge in BOX_COLUMNS)


def _rows(connection: duckdb.DuckDBPyConnection, sql: str) -> list[Row]:
    return connection.sql(sql).to_arrow_table().to_pylist()


def _pictures(plan: Plan, recording: Sequence, images: dict[str, str]) -> Iterator[tuple[str, np.ndarray]]:
    for image, frame in zip(images.values(), fetch_frames(recording, list(images)), strict=True):
        yield image, frame.read(plan.size(frame.width, frame.height))
