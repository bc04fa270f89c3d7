"""The ways in which a user picks tracks."""

import difflib
from collections.abc import Collection, Iterable

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.store.edit_log import STANDING_SQL
from trackmine.store.names import clean_name
from trackmine.store.overlays import register_ids
from trackmine.store.run import select

# What a condition can refer to.
DESCRIBED_SQL = "FROM tracks JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)"


def tracks_where(connection: duckdb.DuckDBPyConnection, condition: str) -> list[str]:
    """List the tracks that meet a condition on the columns of `tracks`, `categories` and `clusters`."""
    return tracks_of_query(connection, f"SELECT track_id {DESCRIBED_SQL} WHERE (\n{condition}\n)")


def tracks_of_query(connection: duckdb.DuckDBPyConnection, sql: str) -> list[str]:
    """List the tracks in a query's column `track_id`."""
    answer = select(connection, sql)
    if "track_id" not in answer.schema.names:
        raise TrackmineError(f"the query must give a column track_id; it gives {', '.join(answer.schema.names)}")
    column = answer.schema.names.index("track_id")
    found = (track for batch in answer for track in batch.column(column).drop_null().cast(pa.string()).to_pylist())
    return list(dict.fromkeys(found))


def tracks_of_cluster(
    connection: duckdb.DuckDBPyConnection, cluster: int, whole: bool = False, name: str | None = None
) -> list[str]:
    """List a cluster's tracks. Unless `whole`, it leaves out those that the user has set apart.

    Those are the junk, the rejected, and the tracks with a name that most of the cluster does not share. For giving
    a `name`, a track that was only rejected for another is not set apart, and nor is junk if the cluster is junked.
    """
    members = connection.execute(
        f"""
        WITH members AS MATERIALIZED (SELECT track_id, verdict, name {DESCRIBED_SQL} WHERE cluster = $1 AND $1 >= 0),
        standing AS MATERIALIZED (FROM ({STANDING_SQL}) SEMI JOIN members USING (track_id)),
        junk AS (FROM standing WHERE verdict = 'junk'),
        states AS (
            SELECT track_id, name, CASE
                WHEN verdict IS NULL THEN 'open'
                WHEN $2::TEXT IS NULL OR verdict = 'named' THEN verdict
                WHEN track_id IN (SELECT track_id FROM standing WHERE verdict = 'rejected' AND coalesce(name, $2) = $2)
                    THEN 'rejected'
                WHEN verdict = 'rejected' THEN 'open' ELSE verdict END AS state
            FROM members
        ),
        -- Names that were given after the junk was picked out, or to the junk as well, are the cluster's own.
        junked AS (
            SELECT $2 IS NOT NULL AND NOT bool_or(state = 'open') AND 2 * count_if(state = 'junk') > count(*)
                AND NOT EXISTS (
                    FROM standing WHERE verdict IN ('named', 'renamed') AND (
                        time > (SELECT max(time) FROM junk)
                        OR edit IN (SELECT edit FROM names SEMI JOIN junk USING (track_id))
                    )
                ) AS junked
            FROM states
        )
        SELECT track_id, CASE WHEN junked THEN state = 'junk' ELSE state = 'open' OR state = 'named'
            AND 2 * count(*) OVER (PARTITION BY name) > count_if(state IN ('open', 'named')) OVER () END
        FROM states, junked
        """,
        [cluster, None if name is None else clean_name(name)],
    ).fetchall()
    if not members:
        [(last,)] = connection.execute("SELECT max(cluster) FROM clusters WHERE cluster >= 0").fetchall()
        remedy = "run `trackmine cluster` first" if last is None else f"they run from 0 to {last}"
        raise TrackmineError(f"there is no cluster {cluster}; {remedy}")
    return [track for track, belongs in members if whole or belongs]


def whole_categories(connection: duckdb.DuckDBPyConnection, track_ids: Collection[str], name: str) -> set[str]:
    """Find the tracks, among some, that are all that a sequence has of a class of the oracle or a model.

    Giving those another name renames their class. It is no verdict on each of them.
    """
    register_ids(connection, "picked", track_ids)
    whole = connection.execute(
        """
        SELECT track_id FROM categories JOIN tracks USING (track_id)
        WHERE source IN ('oracle', 'model') AND (category != ? OR name IS NOT NULL)
        WINDOW part AS (PARTITION BY category, source, sequence)
        QUALIFY bool_and(track_id IN (FROM picked)) OVER part
        """,
        [clean_name(name)],
    )
    return {track for (track,) in whole.fetchall()}


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Give the end of a message about a word that is not among the choices."""
    spellings = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f"; did you mean {spellings[near[0]]!r}?" if near else ""
