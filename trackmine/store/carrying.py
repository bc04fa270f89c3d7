"""Keeps the user's edits on their objects when a sequence is mined again, and its tracks get new ids.

Before its tables are replaced, their boxes are set aside in `work/earlier`. Afterwards each edited track's rows of
`names` and `corrections` are repeated for the tracks at its boxes, under their own `edit` and `time`. So carrying is no
edit: undo takes back what the user did, wherever it has gone since. Every step can be repeated after a stop.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.tables import CORRECTIONS
from trackmine.store.corrections import track_rows
from trackmine.store.counterparts import HEIR_ORDER, pair_tracks
from trackmine.store.edit_log import LIVE_SQL, STANDING_SQL, TOUCHED_SQL
from trackmine.store.findings import added_tracks
from trackmine.store.names import count_tracks, editing
from trackmine.store.run import Run, views_of

_FRESH, _UNPLACED = "fresh-", "unplaced-"
_NAMES_LISTED = 5
_SAME_INSTANT = 1.1e-3  # seconds: footage that is encoded again may round its times to a millisecond


@dataclass(frozen=True, order=True)
class UnplacedEdit:
    """A track that the user had edited, and whose object has no track since its sequence was mined again."""

    sequence: str
    track_id: str
    name: str | None
    """None if it only had a verdict or corrections."""
    frame: int | None


def set_aside(connection: duckdb.DuckDBPyConnection, run: Run, sequence: Sequence) -> None:
    """Keep the boxes of a sequence whose tables are about to be replaced. Drawn tracks are only listed."""
    boxes = connection.sql(
        """
        SELECT track_id, time AS frame_time, x1, y1, x2, y2, false AS rival
        FROM stored.observations JOIN frames USING (sequence, frame) WHERE sequence = $sequence
        UNION ALL BY NAME SELECT track_id, false AS rival
        FROM corrected_tracks SEMI JOIN tracks USING (track_id) WHERE sequence = $sequence
        """,
        params={"sequence": sequence.name},
    ).to_arrow_table()
    if len(boxes):
        _write(run, _folder(run, sequence) / f"{_FRESH}{uuid.uuid4().hex}", boxes)


def adopt_found_tracks(connection: duckdb.DuckDBPyConnection, run: Run, sequence: Sequence) -> None:
    """Make corrections of the found tracks that the user has edited, so that they outlast their findings.

    The connection is one without findings, which has only those.
    """
    if not (found := added_tracks(connection, sequence.name)):
        return
    times, rows = dict(_clock(connection, sequence)), []
    for track_id, finding in found.items():
        track = {"track_id": track_id, "sequence": sequence.name, "score": finding.score}
        boxes = (box.row() for box in finding.boxes)
        for row in track_rows(track, boxes, finding.crops, finding.embedding, run.manifest.embedder_stamp):
            rows.append(row | {"fingerprint": sequence.fingerprint, "frame_time": times.get(row.get("frame"))})
    labels = connection.sql(
        f"""
        SELECT DISTINCT ON (track_id) live.* REPLACE (category AS name, 'renamed' AS verdict)
        FROM ({LIVE_SQL}) AS live JOIN categories USING (track_id)
        WHERE sequence = ? AND source = 'model' AND categories.name IS NULL ORDER BY track_id, time DESC
        """,
        params=[sequence.name],
    ).to_arrow_table()
    run.log("corrections").append(pa.Table.from_pylist(rows, CORRECTIONS))  # with no edit, so that they always stand
    if len(labels):
        run.log("names").append(labels)


def hand_over(
    connection: duckdb.DuckDBPyConnection, run: Run, before: Sequence, now: Sequence, times: Mapping[float, float]
) -> None:
    """Copy what is set aside, and the corrections, to a changed recording. `times` moves each unchanged frame."""
    for name in _folder(run, before).names():
        boxes = _read(_folder(run, before) / name)
        _write(run, _folder(run, now) / name, _with(boxes, "frame_time", _moved(boxes["frame_time"], times)))
    rows = _corrections(connection, before)
    is_cut = np.array([action == "delete" for action in rows["action"].to_pylist()], bool)
    earlier = sorted(times)
    shifts = [times[time] - time for time in earlier]
    for column in ("frame_time", "end_time"):
        moved, was = _moved(rows[column], times), rows[column].to_numpy()
        # A cut keeps its ends where their frames have gone, since it also covers those between.
        nearby = was + np.interp(was, earlier, shifts) if earlier else was
        rows = _with(rows, column, np.where(is_cut & np.isnan(moved), nearby, moved))
    if len(rows):
        run.log("corrections").append(_with(rows, "fingerprint", [now.fingerprint] * len(rows)))


def discard_set_aside(run: Run, fingerprint: str) -> None:
    for name in (folder := run.work / "earlier" / fingerprint).names():
        (folder / name).remove()


def carry_edits(run: Run) -> list[UnplacedEdit]:
    """Carry the edits of each sequence that has been published again, and list those that found no track."""
    listed = set((run.work / "earlier").names()) & set(run.stems("tracks"))
    waiting = [
        sequence
        for sequence in run.manifest.sequences
        if sequence.fingerprint in listed and any(name.startswith(_FRESH) for name in _folder(run, sequence).names())
    ]
    if not waiting:
        return []
    with run.connect() as connection:
        for sequence in waiting:
            views_of(connection).catch_up()
            if not connection.execute("FROM names WHERE sequence = ? LIMIT 1", [sequence.name]).fetchall():
                discard_set_aside(run, sequence.fingerprint)
            # The fresh ones go last: while one is left, the others are tried again.
            for name in reversed(_folder(run, sequence).names()):
                with editing(connection, run):
                    _carry(connection, run, sequence, _folder(run, sequence) / name)
    return [edit for edit in unplaced_edits(run) if edit.sequence in {sequence.name for sequence in waiting}]


def unplaced_edits(run: Run) -> list[UnplacedEdit]:
    """List the edits that are waiting for a track. Each is tried again whenever its sequence is."""
    folders = [run.work / "earlier" / name for name in (run.work / "earlier").names()]
    parts = [_read(folder / name) for folder in folders for name in folder.names() if name.startswith(_UNPLACED)]
    if not parts:
        return []
    with run.connect() as connection:
        connection.register("unplaced", pa.concat_tables(parts))
        rows = connection.sql(
            f"""
            SELECT touched.sequence, track_id, min(name) FILTER (verdict IN ('named', 'renamed')), min(frame)
            FROM ({TOUCHED_SQL}) AS touched LEFT JOIN ({STANDING_SQL}) USING (track_id)
            SEMI JOIN (FROM unplaced WHERE NOT rival) USING (track_id) ANTI JOIN tracks USING (track_id)
            GROUP BY ALL ORDER BY ALL
            """
        )
        return [UnplacedEdit(*row) for row in rows.fetchall()]


def describe_unplaced(edits: list[UnplacedEdit]) -> str:
    """Say in a sentence which edits found no track."""
    names = sorted({edit.name for edit in edits if edit.name})
    listed = f" ({', '.join(map(repr, names[:_NAMES_LISTED]))}{', ...' * bool(names[_NAMES_LISTED:])})" if names else ""
    return f"The names or edits of {count_tracks(len(edits))}{listed} found no track when the footage was mined again."


def _carry(connection: duckdb.DuckDBPyConnection, run: Run, sequence: Sequence, file: Location) -> None:
    clock = np.array(_clock(connection, sequence), float).reshape(-1, 2)
    earlier, corrections = _read(file), _corrections(connection, sequence)
    connection.register("earlier", earlier.append_column("frame", _nearest(earlier["frame_time"], clock)[0]))
    for frame, time in (("frame", "frame_time"), ("last_frame", "end_time")):
        frames, times = _nearest(corrections[time], clock)
        corrections = _with(_with(corrections, frame, frames), time, times)
    connection.register("timed", corrections)
    boxes = f"(FROM stored.observations WHERE sequence = {duckdb.ConstantExpression(sequence.name)})"
    edited = "SELECT track_id FROM earlier SEMI JOIN names USING (track_id) WHERE NOT rival"
    connection.register("pairs", pair_tracks(connection, "earlier", boxes, edited))
    connection.execute(
        f"""
        CREATE OR REPLACE TEMP TABLE heirs AS
        SELECT *, source_id = first(source_id) OVER heir AS chosen, count(*) OVER (PARTITION BY track_id) > 1 AS merged,
            verdict IS NULL OR (verdict, name) IS NOT DISTINCT FROM first((verdict, name)) OVER heir AS agrees
        FROM pairs LEFT JOIN (
            SELECT track_id AS source_id, min(if(verdict = 'renamed', 'named', verdict)) AS verdict,
                min(name) FILTER (verdict != 'rejected') AS name
            FROM ({STANDING_SQL}) GROUP BY ALL
        ) USING (source_id)
        JOIN (SELECT track_id, first_frame, last_frame FROM stored.tracks) USING (track_id)
        WINDOW heir AS (PARTITION BY track_id ORDER BY {HEIR_ORDER})
        """
    )
    for log, sql in (("corrections", _CARRIED_CORRECTIONS), ("names", _CARRIED_NAMES)):
        if len(rows := connection.sql(sql).to_arrow_table()):
            run.log(log).append(rows)
    unplaced = connection.sql(_UNPLACED_BOXES).to_arrow_table()
    kept = file.parent / f"{_UNPLACED}{file.name.partition('-')[2]}"
    if len(unplaced):
        _write(run, kept, unplaced)
    if not len(unplaced) or kept != file:
        file.remove()


_CARRIED_NAMES = """
    SELECT DISTINCT names.* REPLACE (heirs.track_id AS track_id) FROM names JOIN heirs ON names.track_id = source_id
    WHERE names.verdict = 'corrected' OR chosen AND names.verdict NOT IN ('undone', 'redone')
    EXCEPT FROM names
"""

# A box goes to the one heir that is nearest in time, and a cut to all. Where tracks have merged, an open-ended cut
# stops at the end of its own.
_CARRIED_CORRECTIONS = """
    WITH lives AS (
        SELECT track_id AS source_id, min(frame_time) AS born, max(frame_time) AS died FROM earlier GROUP BY ALL
    )
    FROM (
        SELECT c.* EXCLUDE (number) REPLACE (
            coalesce(heirs.track_id, c.track_id) AS track_id,
            if(merged AND isinf(frame_time), born, frame_time) AS frame_time,
            if(merged AND isinf(end_time), died, end_time) AS end_time
        )
        FROM (SELECT *, row_number() OVER () AS number FROM timed) AS c
        LEFT JOIN heirs ON c.track_id = heirs.source_id LEFT JOIN lives ON c.track_id = lives.source_id
        QUALIFY action = 'delete' OR row_number() OVER (
            PARTITION BY number ORDER BY greatest(heirs.first_frame - frame, frame - heirs.last_frame, 0), shared DESC
        ) = 1
    ) AS carried ANTI JOIN corrections AS held
    ON (carried.track_id, carried.fingerprint, carried.edit, carried.action, carried.frame_time, carried.end_time)
        IS NOT DISTINCT FROM (held.track_id, held.fingerprint, held.edit, held.action, held.frame_time, held.end_time)
"""

# With the other boxes of their frames, which still compete for the new tracks.
_UNPLACED_BOXES = f"""
    WITH lost AS (
        FROM earlier SEMI JOIN ({TOUCHED_SQL}) USING (track_id)
        ANTI JOIN stored.tracks USING (track_id) ANTI JOIN tracks USING (track_id)
        WHERE NOT rival AND track_id NOT IN (SELECT source_id FROM heirs WHERE agrees)
    )
    SELECT * EXCLUDE (frame) FROM lost
    UNION ALL SELECT * EXCLUDE (frame) REPLACE (true AS rival)
    FROM earlier SEMI JOIN lost USING (frame_time) ANTI JOIN lost USING (track_id)
"""


def _clock(connection: duckdb.DuckDBPyConnection, sequence: Sequence) -> list[tuple[int | None, float]]:
    return connection.execute(
        "SELECT frame, time FROM frames WHERE sequence = ? ORDER BY 2", [sequence.name]
    ).fetchall()


def _corrections(connection: duckdb.DuckDBPyConnection, sequence: Sequence) -> pa.Table:
    rows = connection.sql("SELECT DISTINCT * FROM corrections WHERE fingerprint = ?", params=[sequence.fingerprint])
    return rows.to_arrow_table().cast(CORRECTIONS)


def _moved(times: pa.ChunkedArray, moves: Mapping[float, float]) -> np.ndarray:
    return np.array([moves.get(time, np.nan) for time in times.to_pylist()], float)


def _nearest(times: pa.ChunkedArray, clock: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Give the number and the exact time of the frame at each time. Where there is none: null, and that time."""
    asked = times.to_numpy()
    if not len(clock):
        return pa.nulls(len(asked), pa.int32()), asked
    frames, exact = clock[np.searchsorted((clock[:-1, 1] + clock[1:, 1]) / 2, asked)].T
    found = np.abs(exact - asked) <= _SAME_INSTANT
    return pa.array(frames.astype(np.int32), mask=~found), np.where(found, exact, asked)


def _with(table: pa.Table, column: str, values: object) -> pa.Table:
    """Replace a column. NaN becomes null."""
    replaced = values if isinstance(values, pa.Array) else pa.array(values, table.field(column).type, from_pandas=True)
    return table.set_column(table.column_names.index(column), column, replaced)


def _folder(run: Run, sequence: Sequence) -> Location:
    return run.work / "earlier" / sequence.fingerprint


def _read(file: Location) -> pa.Table:
    return pq.read_table(pa.BufferReader(file.read_bytes()))


def _write(run: Run, file: Location, boxes: pa.Table) -> None:
    with file.staged(run.staging) as path:
        pq.write_table(boxes, path, compression="zstd")
