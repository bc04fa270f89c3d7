"""Pairs the tracks of a recording that has been mined twice, and copies names between runs."""

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.store.edit_log import STANDING_SQL
from trackmine.store.lock import editing_lock
from trackmine.store.names import Edit, describe_edit
from trackmine.store.overlays import IOU_SQL, SAME_OBJECT_IOU
from trackmine.store.run import Run

# Of the tracks that one track takes the place of, the one whose verdicts it inherits: itself, or else a named one.
HEIR_ORDER = (
    "source_id = track_id AND verdict IS NOT NULL DESC, verdict = 'named' DESC NULLS LAST, shared DESC, source_id"
)


def pair_tracks(connection: duckdb.DuckDBPyConnection, old: str, new: str, sources: str) -> pa.Table:
    """Pair the `sources` among some old tracks with new ones: `source_id`, `track_id` and the frames `shared`.

    The relations `old` and `new` hold boxes. Each new box goes to the old one that fits it best, so a verdict on a
    duplicate does not pass to the object that it lay on. A pair shares half of the frames of its shorter track.
    """
    return connection.sql(
        f"""
        WITH old AS MATERIALIZED (SELECT track_id, frame, x1, y1, x2, y2 FROM {old}),
        new AS MATERIALIZED (SELECT track_id, frame, x1, y1, x2, y2 FROM {new}),
        near AS (
            FROM new AS b SEMI JOIN (FROM old WHERE track_id IN ({sources})) AS a
            ON a.frame = b.frame AND {IOU_SQL} >= {SAME_OBJECT_IOU}
        ), best AS (
            SELECT DISTINCT ON (b.track_id, frame) a.track_id AS source_id, b.track_id
            FROM near AS b JOIN old AS a USING (frame) WHERE {IOU_SQL} >= {SAME_OBJECT_IOU}
            ORDER BY b.track_id, frame, {IOU_SQL} DESC, a.track_id = b.track_id DESC, a.track_id IN ({sources}) DESC,
                a.track_id
        )
        SELECT source_id, track_id, shared FROM (SELECT *, count(*) AS shared FROM best GROUP BY source_id, track_id)
        JOIN (SELECT track_id AS source_id, count(frame) AS old_length FROM old GROUP BY ALL) USING (source_id)
        JOIN (SELECT track_id, count(*) AS new_length FROM new GROUP BY ALL) USING (track_id)
        WHERE source_id IN ({sources}) AND 2 * shared >= least(old_length, new_length)
        """
    ).to_arrow_table()


def copy_names(source: Run, target: Run) -> Edit:
    """Give the tracks of `target` the names and verdicts of those that follow the same objects in `source`.

    Recordings are paired by content, and tracks by their boxes. A track that the user has edited in `target` is kept.
    """
    edits = source.query(f"FROM ({STANDING_SQL}) SEMI JOIN tracks USING (track_id)")
    if not len(edits):
        return Edit(0)
    pairs = _pair_runs(source, target, edits)
    with editing_lock(target), target.connect() as connection:
        connection.register("edits", edits)
        connection.register("pairs", pairs)
        rows = connection.sql(
            f"""
            WITH given AS (SELECT track_id AS source_id, name, verdict FROM edits), heirs AS (
                SELECT DISTINCT ON (track_id) source_id, track_id FROM pairs JOIN given USING (source_id)
                SEMI JOIN (FROM categories WHERE verdict IS NULL) USING (track_id) ORDER BY track_id, {HEIR_ORDER}
            )
            SELECT track_id, name, verdict, sequence, frame, x1, y1, x2, y2 FROM given JOIN heirs USING (source_id)
            JOIN (SELECT track_id, sequence, representative_frame AS frame FROM tracks) USING (track_id)
            LEFT JOIN observations USING (track_id, sequence, frame) ORDER BY track_id
            """
        ).to_arrow_table()
        edit = target.log("names").append(rows) if len(rows) else None
    changed, paired = len(rows["track_id"].unique()), len(pairs["track_id"].unique())
    unmatched = len(edits["track_id"].unique()) - len(pairs["source_id"].unique())
    return Edit(changed, paired - changed, unmatched, id=edit, summary=describe_edit(rows))


def _pair_runs(source: Run, target: Run, edits: pa.Table) -> pa.Table:
    pairs, listing = [], "SELECT fingerprint, sequence FROM sequences"
    with source.connect() as before, target.connect() as after:
        after.register("edits", edits)
        edited, names = set(edits["sequence"].unique().to_pylist()), dict(after.sql(listing).fetchall())
        for fingerprint, name in before.sql(listing).fetchall():
            if name in edited and fingerprint in names:
                boxes = "SELECT track_id, frame, x1, y1, x2, y2 FROM observations WHERE sequence = ?"
                after.register("theirs", before.sql(boxes, params=[name]).to_arrow_table())
                after.register("ours", after.sql(boxes, params=[names[fingerprint]]).to_arrow_table())
                pairs.append(pair_tracks(after, "theirs", "ours", "SELECT track_id FROM edits"))
    if not pairs:
        raise TrackmineError(f"{target.root} has none of the recordings that are named in {source.root}")
    return pa.concat_tables(pairs)
