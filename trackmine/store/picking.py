"""The ways in which a user picks tracks."""

from collections.abc import Collection, Iterable

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.store.edit_log import STANDING_SQL
from trackmine.store.edits import Change, Decision, Rename, Verdict
from trackmine.store.names import clean_name
from trackmine.store.relations import register_ids
from trackmine.store.run import select

# What a condition can refer to.
DESCRIBED_SQL = "FROM tracks JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)"
# Video that is mined later adds to these classes, so no choice of tracks stands for one.
ORACLE_CLASSES_SQL = """
    SELECT coalesce(class, label) FROM stored.tracks LEFT JOIN renamed.oracle USING (label) WHERE label IS NOT NULL
"""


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
    """List a cluster's tracks. Unless `whole`, it leaves out those that the user has set apart."""
    return [track for track, belongs, _ in _members(connection, cluster, name) if whole or belongs]


def cluster_changes(
    connection: duckdb.DuckDBPyConnection, clusters: Iterable[int], verdict: Verdict, name: str | None = None
) -> list[Change]:
    """Give the changes that a verdict on some clusters stands for.

    When they are named, their dropped tracks are rejected for that name too. If they hold every track that the user
    gave some other name, that class is renamed.
    """
    if verdict != "named" or name is None:
        tracks = (track for each in clusters for track in tracks_of_cluster(connection, each, verdict == "cleared"))
        return [Decision(track, verdict, name) for track in tracks]
    members, name = [row for each in clusters for row in _members(connection, each, name)], clean_name(name)
    register_ids(connection, "member_ids", [track for track, *_ in members])
    said = connection.execute(
        """
        SELECT track_id FROM categories SEMI JOIN member_ids USING (track_id)
        WHERE source = 'user' AND name = $1 OR list_contains(rejected, $1)
        """,
        [name],
    )
    settled, chosen = {track for (track,) in said.fetchall()}, [track for track, belongs, _ in members if belongs]
    return [
        *(Decision(track, "named", name) for track in chosen if track not in settled),
        *(Decision(track, "rejected", name) for track, _, dropped in members if dropped and track not in settled),
        *(
            Rename(each, name)
            for each, is_users in whole_classes(connection, chosen).items()
            if is_users and each != name
        ),
    ]


def whole_classes(connection: duckdb.DuckDBPyConnection, track_ids: Collection[str]) -> dict[str, bool]:
    """Find the classes that some tracks stand for, and tell of each whether it is the user's own.

    The tracks that the user named stand for a class of their own. For any other, it takes all of its tracks.
    None stands for a class of the oracle's.
    """
    register_ids(connection, "picked_ids", track_ids)
    whole = connection.sql(
        f"""
        SELECT category, bool_or(source = 'user') AND bool_and(source != 'oracle') AS is_users
        FROM (SELECT *, track_id IN (FROM picked_ids) AS picked FROM categories WHERE category IS NOT NULL)
        WHERE category NOT IN ({ORACLE_CLASSES_SQL})
        GROUP BY category HAVING bool_and(picked) OR is_users AND bool_and(picked OR source != 'user')
        """
    )
    return dict(whole.fetchall())


def _members(connection: duckdb.DuckDBPyConnection, cluster: int, name: str | None) -> list[tuple[str, bool, bool]]:
    """List a cluster's tracks, and tell of each whether it belongs, and whether it was dropped.

    The junk and the rejected do not belong, nor do tracks with a name that most of the cluster does not share. For
    giving a `name`, a track that was rejected for some unrelated class belongs, and so does junk if all is junked.
    """
    members = connection.execute(
        f"""
        WITH members AS MATERIALIZED (SELECT track_id, verdict, name {DESCRIBED_SQL} WHERE cluster = $1 AND $1 >= 0),
        standing AS MATERIALIZED (FROM ({STANDING_SQL}) SEMI JOIN members USING (track_id)),
        junk AS (FROM standing WHERE verdict = 'junk'),
        own AS (
            SELECT name FROM members WHERE verdict = 'named' GROUP BY name
            HAVING 2 * count(*) > (SELECT count_if(coalesce(verdict, 'named') = 'named') FROM members)
        ),
        dropped AS (FROM standing WHERE verdict = 'rejected' AND (coalesce(name, $2) = $2 OR name IN (FROM own))),
        states AS (
            SELECT track_id, name, CASE
                WHEN verdict IS NULL THEN 'open'
                WHEN $2::TEXT IS NULL OR verdict = 'named' THEN verdict
                WHEN track_id IN (SELECT track_id FROM dropped) THEN 'rejected'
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
            AND 2 * count(*) OVER (PARTITION BY name) > count_if(state IN ('open', 'named')) OVER () END,
            state = 'rejected'
        FROM states, junked
        """,
        [cluster, None if name is None else clean_name(name)],
    ).fetchall()
    if not members:
        [(last,)] = connection.execute("SELECT max(cluster) FROM clusters WHERE cluster >= 0").fetchall()
        remedy = "run `trackmine cluster` first" if last is None else f"they run from 0 to {last}"
        raise TrackmineError(f"there is no cluster {cluster}; {remedy}")
    return members


def whole_categories(connection: duckdb.DuckDBPyConnection, track_ids: Collection[str], name: str) -> dict[str, str]:
    """Find the tracks, among some, that are all that a sequence has of a model's or the oracle's class, and its name.

    Giving those another name is no verdict on each of them.
    """
    register_ids(connection, "picked_ids", track_ids)
    whole = connection.execute(
        """
        SELECT track_id, category FROM categories JOIN tracks USING (track_id)
        WHERE source IN ('oracle', 'model') AND (category != ? OR name IS NOT NULL)
        WINDOW part AS (PARTITION BY category, source, sequence)
        QUALIFY bool_and(track_id IN (FROM picked_ids)) OVER part
        """,
        [clean_name(name)],
    )
    return dict(whole.fetchall())
