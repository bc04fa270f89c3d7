"""The ways in which a user picks tracks."""

import difflib
from collections.abc import Iterable

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.store.run import select

# What a condition can refer to.
DESCRIBED_SQL = "FROM tracks JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)"


def tracks_where(connection: duckdb.DuckDBPyConnection, condition: str) -> list[str]:
    """The tracks that meet a condition on the columns of `tracks`, `categories` and `clusters`."""
    return tracks_of_query(connection, f"SELECT track_id {DESCRIBED_SQL} WHERE (\n{condition}\n)")


def tracks_of_query(connection: duckdb.DuckDBPyConnection, sql: str) -> list[str]:
    """The tracks in a query's column `track_id`."""
    answer = select(connection, sql)
    if "track_id" not in answer.schema.names:
        raise TrackmineError(f"the query must give a column track_id; it gives {', '.join(answer.schema.names)}")
    column = answer.schema.names.index("track_id")
    found = (track for batch in answer for track in batch.column(column).drop_null().cast(pa.string()).to_pylist())
    return list(dict.fromkeys(found))


def tracks_of_cluster(connection: duckdb.DuckDBPyConnection, cluster: int, whole: bool = False) -> list[str]:
    """A cluster's tracks. Unless `whole`, without those that the user has set apart.

    Those are the junk, the rejected, and the tracks with a name that most of the cluster does not share.
    """
    members = connection.execute(
        f"""
        SELECT track_id, verdict IS NULL OR verdict = 'named' AND
            2 * count(*) OVER (PARTITION BY name) > count(*) FILTER (verdict IS NULL OR verdict = 'named') OVER ()
        {DESCRIBED_SQL} WHERE cluster = ? AND cluster >= 0
        """,
        [cluster],
    ).fetchall()
    if not members:
        [(last,)] = connection.execute("SELECT max(cluster) FROM clusters WHERE cluster >= 0").fetchall()
        remedy = "run `trackmine cluster` first" if last is None else f"they run from 0 to {last}"
        raise TrackmineError(f"there is no cluster {cluster}; {remedy}")
    return [track for track, belongs in members if whole or belongs]


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a word that is not among the choices."""
    spellings = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f"; did you mean {spellings[near[0]]!r}?" if near else ""
