"""The user's names and corrections."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.schemas.tables import NAMES
from trackmine.store.counterparts import counterparts_by_box, counterparts_by_path
from trackmine.store.edit_log import STANDING_SQL
from trackmine.store.run import Run

Verdict = Literal["named", "rejected", "junk", "cleared"]
MAX_NAME_LENGTH = 100

_DECISIONS = pa.schema([NAMES.field(column) for column in ("track_id", "verdict", "name")])


class Decision(NamedTuple):
    track_id: str
    verdict: Verdict
    name: str | None = None
    """What the track is, or is not. A rejection without one is of the track's present category, or of its cluster."""


@dataclass(frozen=True)
class Edit:
    """What one command did."""

    changed: int
    """Tracks with a new name or verdict."""
    unchanged: int = 0
    """Tracks that had it already, or that keep what the user gave them before."""
    unmatched: int = 0
    """Tracks of the source that have no counterpart, when names are carried."""


def clean_name(name: str) -> str:
    """One spelling for names that look the same."""
    cleaned = " ".join(unicodedata.normalize("NFC", name).split())
    if not 0 < len(cleaned) <= MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in cleaned):
        raise TrackmineError(f"a name is 1 to {MAX_NAME_LENGTH} printable characters; {name[:40]!r} is not")
    return cleaned


def record(run: Run, decisions: Iterable[Decision]) -> Edit:
    """Save decisions as one edit. Those that would change nothing are left out, so repeating an edit is harmless."""
    with run.connect() as connection:
        return record_with(connection, run, decisions)


def record_with(connection: duckdb.DuckDBPyConnection, run: Run, decisions: Iterable[Decision]) -> Edit:
    """The same, on a connection that is open already and has the current names."""
    distinct = list(set(decisions))
    spellings = {name: clean_name(name) for name in {decision.name for decision in distinct} if name is not None}
    tracks, verdicts, names = zip(*distinct, strict=True) if distinct else ((), (), ())
    connection.register("asked", pa.table([tracks, verdicts, [spellings.get(n) for n in names]], schema=_DECISIONS))
    if absent := connection.sql("SELECT track_id FROM asked ANTI JOIN tracks USING (track_id) ORDER BY 1").fetchall():
        others = f", nor {len(absent) - 1} more of those given" if absent[1:] else ""
        raise TrackmineError(f"{run.root} has no track {absent[0][0]!r}{others}; nothing was saved")
    # A table of its own, so that the planner knows it is small and never hashes the observations instead.
    changes = connection.sql(
        """
        CREATE OR REPLACE TABLE changing AS
        SELECT DISTINCT track_id, asked.verdict, tracks.sequence, representative_frame AS frame,
            coalesce(asked.name, CASE WHEN asked.verdict = 'rejected' THEN category END) AS name
        FROM asked JOIN categories AS now USING (track_id) JOIN tracks USING (track_id)
        WHERE CASE asked.verdict
            WHEN 'named' THEN asked.name IS DISTINCT FROM now.name
            WHEN 'junk' THEN now.verdict IS DISTINCT FROM 'junk'
            WHEN 'cleared' THEN now.verdict IS NOT NULL
            ELSE coalesce(NOT list_contains(rejected, coalesce(asked.name, category)), now.verdict IS NULL)
        END;
        SELECT changing.*, x1, y1, x2, y2
        FROM observations RIGHT JOIN changing USING (track_id, sequence, frame) ORDER BY changing.track_id
        """
    ).to_arrow_table()
    if len(changes):
        run.edits.append(changes)
    changed = len(changes["track_id"].unique())
    return Edit(changed, len(set(tracks)) - changed)


def undo(run: Run) -> Edit:
    """Take back the latest edit that still stands, by appending its rows again with the verdict `undone`."""
    rows = run.query(
        """
        SELECT * EXCLUDE (time) REPLACE ('undone' AS verdict) FROM names WHERE edit = (
            SELECT max(edit) FROM names WHERE edit NOT IN (SELECT edit FROM names WHERE verdict = 'undone')
        )
        """
    )
    if not len(rows):
        raise TrackmineError("there is no edit to undo")
    run.edits.append(rows)
    return Edit(len(rows["track_id"].unique()))


def carry_names(source: Run, target: Run, sequence: str | None = None) -> Edit:
    """Give the tracks of `target` the names and verdicts of those that follow the same objects in `source`.

    Recordings are paired by content, and tracks by their boxes. A track that the user has edited in `target` is kept.
    When both are one run, edits whose tracks are gone move to the tracks now at their boxes: call it so after a
    mended `sequence` is published again.
    """
    within = source.root == target.root
    edits = source.query(
        f"""
        FROM ({STANDING_SQL}) {"ANTI" if within else "SEMI"} JOIN tracks USING (track_id)
        WHERE sequence = coalesce(?, sequence)
        """,
        [sequence],
    )
    if not len(edits):
        return Edit(0)
    pairs = counterparts_by_box(target, edits) if within else counterparts_by_path(source, target, edits)
    with target.connect() as connection:
        connection.register("edits", edits)
        connection.register("pairs", pairs)
        connection.execute(
            """
            CREATE TABLE free AS FROM pairs SEMI JOIN (FROM categories WHERE verdict IS NULL) USING (track_id);
            CREATE TABLE carried AS
            SELECT track_id, name, verdict, sequence, frame, x1, y1, x2, y2
            FROM (SELECT track_id AS source_id, name, verdict FROM edits) JOIN free USING (source_id)
            JOIN (SELECT track_id, representative_frame AS frame FROM tracks) USING (track_id)
            JOIN observations USING (track_id, frame)
            """
        )
        if within:  # or they would compete with later edits when the recording is mended again
            connection.execute(
                """
                INSERT INTO carried SELECT DISTINCT track_id, NULL, 'cleared', sequence, frame, x1, y1, x2, y2
                FROM edits WHERE track_id IN (SELECT source_id FROM free)
                """
            )
        carried = connection.sql("FROM carried ORDER BY track_id").to_arrow_table()
        [(changed,)] = connection.sql("SELECT count(*) FROM free").fetchall()
    if changed:
        target.edits.append(carried)
    return Edit(changed, len(pairs) - changed, len(edits["track_id"].unique()) - len(pairs["source_id"].unique()))
