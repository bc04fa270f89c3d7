"""Undo and redo. Each appends the edit's rows again, with the verdict `undone` or `redone`."""

from collections.abc import Sequence

import duckdb

from trackmine.errors import TrackmineError
from trackmine.store.edit_log import LIVE_SQL, UNDONE_SQL
from trackmine.store.lock import editing_lock
from trackmine.store.names import Edit, describe_edit
from trackmine.store.run import Run


def undo(run: Run, prefer: Sequence[str] = ()) -> Edit:
    """Take back the latest edit that stands: the latest of `prefer`, if any of those does."""
    return _mark_latest(run, f"({LIVE_SQL})", prefer, "undone", "there is no edit to undo")


def redo(run: Run, prefer: Sequence[str] = ()) -> Edit:
    """Bring back the edit that was undone last: the last of `prefer`, if any of those is undone.

    It returns to its place in the order, so it never overrides an edit that was made after it.
    """
    undone = f"(FROM names WHERE verdict = 'undone' AND edit IN ({UNDONE_SQL}))"
    return _mark_latest(run, undone, prefer, "redone", "there is no undone edit to redo")


def _mark_latest(run: Run, candidates: str, prefer: Sequence[str], mark: str, otherwise: str) -> Edit:
    with editing_lock(run), run.connect() as connection:
        latest = connection.execute(
            f"SELECT edit FROM {candidates} ORDER BY list_contains(?::TEXT[], edit) DESC, time DESC LIMIT 1",
            [list(prefer)],
        ).fetchall()
        if not latest:
            raise TrackmineError(otherwise)
        return _mark(connection, run, latest[0][0], mark)


def _mark(connection: duckdb.DuckDBPyConnection, run: Run, edit: str, mark: str) -> Edit:
    rows = connection.sql(
        "SELECT * EXCLUDE (time) FROM names WHERE edit = ? AND verdict NOT IN ('undone', 'redone')", params=[edit]
    ).to_arrow_table()
    connection.register("marked", rows)
    run.log("names").append(connection.sql(f"SELECT * REPLACE ('{mark}' AS verdict) FROM marked").to_arrow_table())
    # The edit's own file counts each object once. Later files repeat its rows for the tracks that took their place.
    own = connection.sql(
        """
        FROM stored.names WHERE edit = ? AND verdict NOT IN ('undone', 'redone') QUALIFY file = min(file) OVER ()
        """,
        params=[edit],
    ).to_arrow_table()
    return Edit(len(own["track_id"].unique()), id=edit, summary=describe_edit(own))
