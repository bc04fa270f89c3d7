"""Stores what a detector found in a sequence, apart from the mined tracks and from the user's edits.

`findings` has its labels and `found_boxes` its boxes. The tracks that it adds also lie in the tables of tracks, in
files of their own, so that a program which reads those folders sees them.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import duckdb
import numpy as np
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.schemas.tables import EMBEDDER_STAMP, TABLES
from trackmine.store.edit_log import TOUCHED_SQL
from trackmine.store.run import Run, open_run
from trackmine.store.track_rows import Row, TrackBox, TrackCrop
from trackmine.store.views import FOUND_PREFIX

# In the order of writing: a track is listed only once its rows are there, and the record comes last.
_TABLES = ("findings", "found_boxes", "observations", "crops", "embeddings", "tracks")


@dataclass(frozen=True)
class Finding:
    """A model's label for a track. With crops, the track is a new one."""

    track_id: str
    label: str
    score: float
    model: str
    boxes: Sequence[TrackBox] = ()
    """The whole path, in place of the mined one. Without any, the track is only labelled."""
    crops: Sequence[TrackCrop] = ()
    """The representative one first."""
    embedding: Sequence[float] | np.ndarray | None = None


def write_findings(run: Run, sequence: str, findings: Iterable[Finding], record: str) -> None:
    """Replace a sequence's findings. Added tracks that the user has named, judged or corrected stay.

    It takes no lock. Those tracks are in each file both before and after, so no stop half way can lose one.
    """
    run, fresh = open_run(run), {finding.track_id: finding for finding in findings}
    (run.work / "findings" / _stem(sequence)).remove()
    with run.connect() as connection:
        earlier = added_tracks(connection, sequence)
    written = None
    while (touched := _touched(run, sequence, earlier)) != written:  # again, if the user named one meanwhile
        kept = {track: _renewed(earlier[track], fresh.get(track)) for track in touched}
        _write(run, sequence, (fresh | kept).values())
        written = touched
    (run.work / "findings" / _stem(sequence)).write_bytes(record.encode(), run.staging)


def read_record(run: Run, sequence: str) -> str | None:
    """Read what was saved with a sequence's findings. None unless they are whole, and of its present tracks."""
    try:
        return (run.work / "findings" / _stem(sequence)).read_bytes().decode()
    except FileNotFoundError:
        return None


def has_findings(run: Run, sequence: str) -> bool:
    return (run.root / "findings" / f"{_stem(sequence)}.parquet").exists()


def remove_findings(run: Run, sequence: str) -> None:
    (run.work / "findings" / _stem(sequence)).remove()
    for table in reversed(_TABLES):
        (run.root / table / f"{_stem(sequence)}.parquet").remove()


def added_tracks(connection: duckdb.DuckDBPyConnection, sequence: str) -> dict[str, Finding]:
    """Read back the tracks that findings added to a sequence, without the user's corrections."""
    added = "(FROM findings WHERE added AND sequence = $sequence)"

    def rows(sql: str) -> list[Row]:
        return connection.sql(sql, params={"sequence": sequence}).to_arrow_table().to_pylist()

    if not (labels := rows(f"FROM {added}")):
        return {}
    boxes, crops = defaultdict(list), defaultdict(list)
    for row in rows(f"FROM found_boxes SEMI JOIN {added} USING (track_id) WHERE sequence = $sequence ORDER BY frame"):
        boxes[row["track_id"]].append(TrackBox.of(row))
    for row in rows(
        f"""
        SELECT c.* FROM stored.crops AS c JOIN stored.tracks USING (sequence, track_id)
        SEMI JOIN {added} USING (track_id) WHERE sequence = $sequence ORDER BY frame != representative_frame, frame
        """
    ):
        crops[row["track_id"]].append(TrackCrop.of(row))
    vectors = {
        r["track_id"]: r["embedding"] for r in rows(f"FROM stored.embeddings SEMI JOIN {added} USING (track_id)")
    }
    return {
        track: Finding(track, row["label"], row["score"], row["model"], boxes[track], crops[track], vectors.get(track))
        for row in labels
        if boxes[track := row["track_id"]] and crops[track]
    }


def _touched(run: Run, sequence: str, earlier: dict[str, Finding]) -> set[str]:
    if not earlier:
        return set()
    touched = run.query(f"SELECT track_id FROM ({TOUCHED_SQL}) WHERE sequence = ?", [sequence])
    return earlier.keys() & set(touched["track_id"].to_pylist())


def _renewed(kept: Finding, fresh: Finding | None) -> Finding:
    if fresh is None:
        return kept
    return replace(fresh, boxes=fresh.boxes or kept.boxes, crops=kept.crops, embedding=kept.embedding)


def _write(run: Run, sequence: str, findings: Iterable[Finding]) -> None:
    rows: dict[str, list[Row]] = {table: [] for table in _TABLES}
    for finding in findings:
        key = {"track_id": finding.track_id, "sequence": sequence}
        for table, own in _rows(finding).items():
            rows[table] += [row | key for row in own]
    stamps = {EMBEDDER_STAMP: stamp.encode()} if (stamp := run.manifest.embedder_stamp) else None
    for table in _TABLES:
        with run.table_writer(table, _stem(sequence), stamps) as writer:
            writer.write_table(pa.Table.from_pylist(rows[table], TABLES[table]))


def _rows(finding: Finding) -> dict[str, list[Row]]:
    boxes = sorted((box.row() for box in finding.boxes), key=lambda row: row["frame"])
    facts: Row = {"score": float(finding.score)}
    if boxes:
        facts |= {"first_frame": boxes[0]["frame"], "last_frame": boxes[-1]["frame"], "frame_count": len(boxes)}
    label = {"label": finding.label, "model": finding.model, "added": bool(finding.crops)}
    rows = {"findings": [facts | label], "found_boxes": boxes}
    if not finding.crops:
        return rows
    if not boxes:
        raise TrackmineError(f"the found track {finding.track_id} has no boxes")
    shown = finding.crops[0]
    return rows | {
        "observations": boxes,
        "crops": [crop.row() for crop in finding.crops],
        "embeddings": [] if finding.embedding is None else [{"embedding": np.asarray(finding.embedding, np.float32)}],
        "tracks": [facts | {"representative_frame": int(shown.frame), "crop": shown.jpeg}],
    }


def _stem(sequence: str) -> str:
    return FOUND_PREFIX + hashlib.sha1(sequence.encode()).hexdigest()[:16]
