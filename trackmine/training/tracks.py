"""Which tracks of a run are examples of which class, and in which frames.

Each step takes and gives relations, as Arrow tables.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError

_NEIGHBOUR_SECONDS = 0.1


def relation(
    connection: duckdb.DuckDBPyConnection, sql: str, parameters: Sequence[Any] = (), **given: pa.Table
) -> pa.Table:
    """Answer SQL over the run's tables and the `given` ones."""
    for name, table in given.items():
        connection.register(name, table)
    try:
        return connection.sql(sql, params=parameters or None).to_arrow_table()
    finally:
        for name in given:
            connection.unregister(name)


def classify_tracks(
    connection: duckdb.DuckDBPyConnection, clusters: Mapping[int, str], known: Collection[str], min_score: float
) -> pa.Table:
    """Each track's `class` or null, whether the user `named` it or called it `junk`, and its `rejected` classes.

    `clusters` gives the class of each chosen cluster. A name that is a `known` class in another case is that class.
    """
    present = set(relation(connection, "SELECT DISTINCT cluster FROM clusters WHERE cluster >= 0")[0].to_pylist())
    if missing := sorted(clusters.keys() - present):
        has = f"its clusters are {min(present)} to {max(present)}" if present else "run `trackmine cluster` first"
        raise TrackmineError(f"the run has no cluster {missing[0]}; {has}")
    return relation(
        connection,
        """
        SELECT track_id, sequence, score, cluster, label IS NOT NULL AS from_oracle,
            track_id IN (SELECT track_id FROM corrected_tracks) AS corrected,
            verdict IS NOT DISTINCT FROM 'junk' AS junk,
            coalesce(verdict = 'named', label IS NULL AND cluster_class IS NOT NULL) AS named,
            CASE WHEN source != 'user' AND confidence < $1 THEN NULL
                WHEN verdict = 'named'
                    THEN coalesce((SELECT min(spelling) FROM known WHERE lower(spelling) = lower(name)), name)
                WHEN category IS NOT NULL THEN category
                WHEN verdict IS NULL THEN cluster_class END AS class,
            -- A rejection that names no class is of the track's cluster.
            CASE WHEN verdict = 'rejected' AND rejected = [] AND cluster_class IS NOT NULL THEN [cluster_class]
                ELSE rejected END AS rejected
        FROM tracks JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)
        LEFT JOIN chosen USING (cluster)
        """,
        [min_score],
        chosen=pa.table(
            {"cluster": pa.array(clusters, pa.int32()), "cluster_class": pa.array(clusters.values(), pa.string())}
        ),
        known=pa.table({"spelling": pa.array(sorted(set(known)), pa.string())}),
    )


def assign_roles(
    connection: duckdb.DuckDBPyConnection, classified: pa.Table, trained: Sequence[str], new: Sequence[str]
) -> pa.Table:
    """Add what each track is to a detector of the `trained` classes, of which some are `new` to it.

    It is `positive` for its class, `negative` for a list of classes, and `likely` of a class that shares its cluster.
    """
    return relation(
        connection,
        """
        WITH likely AS (
            SELECT cluster, mode(class ORDER BY class) AS likely FROM classified
            WHERE cluster >= 0 AND list_contains($2::VARCHAR[], class) GROUP BY cluster HAVING count(*) > 1
        )
        SELECT classified.*, coalesce(list_contains($1::VARCHAR[], class), false) AS positive,
            CASE WHEN junk OR (named AND NOT positive) THEN $2::VARCHAR[]
                ELSE list_sort(list_intersect(rejected, $1::VARCHAR[])) END AS negative,
            CASE WHEN class IS NULL AND negative = [] THEN likely END AS likely
        FROM classified LEFT JOIN likely USING (cluster)
        """,
        [list(trained), list(new)],
        classified=classified,
    )


def choose_frames(connection: duckdb.DuckDBPyConnection, roles: pa.Table, count: int, others: int) -> pa.Table:
    """Up to `count` frames with a positive or a negative, and `others` spread over all the footage, in order of time.

    Classes take turns to pick a frame, and so do the tracks of a class, each with its measured boxes first.
    """
    return relation(
        connection,
        f"""
        WITH views AS (
            SELECT track_id, sequence, frame, if(positive, class, '') AS class, row_number() OVER (
                PARTITION BY track_id ORDER BY measured DESC, keyframes.frame IS NULL, md5(track_id || frame)
            ) AS nth
            FROM observations JOIN roles USING (track_id, sequence) LEFT JOIN keyframes USING (sequence, frame)
            WHERE if(positive, measured OR NOT from_oracle, measured AND negative != [])
        ), turns AS (
            -- Negatives get a turn for every three of a class.
            SELECT sequence, frame,
                row_number() OVER (PARTITION BY class ORDER BY nth, md5(track_id)) * if(class = '', 3, 1) AS turn
            FROM views WHERE nth <= $1
        ), annotated AS (
            SELECT sequence, frame FROM turns GROUP BY 1, 2 ORDER BY min(turn), md5(sequence || frame) LIMIT $1
        ), spread AS (
            SELECT sequence, frame FROM (
                SELECT sequence, frame, ntile(greatest($2, 1)) OVER (ORDER BY sequence, frame) AS stretch
                FROM keyframes ANTI JOIN annotated USING (sequence, frame) WHERE $2 > 0
            ) QUALIFY row_number() OVER (PARTITION BY stretch ORDER BY md5(sequence || frame)) = 1
        ), chosen AS (
            FROM frames SEMI JOIN (FROM annotated UNION FROM spread) USING (sequence, frame)
        )
        SELECT chosen.sequence, chosen.frame, chosen.time, chosen.width, chosen.height, chosen.locator,
            detections, ground, overhead, later.frame AS neighbour, later.locator AS neighbour_locator
        FROM chosen LEFT JOIN keyframes USING (sequence, frame)
        ASOF LEFT JOIN frames AS later
            ON later.sequence = chosen.sequence AND chosen.time + {0.9 * _NEIGHBOUR_SECONDS} <= later.time
        ORDER BY 1, 2
        """,
        [count, others],
        roles=roles,
    )


def boxes_in(connection: duckdb.DuckDBPyConnection, roles: pa.Table, frames: pa.Table) -> pa.Table:
    """Every track's box in the chosen frames, with the user's own word first and then the surest."""
    return relation(
        connection,
        """
        SELECT roles.*, frame, measured, x1, y1, x2, y2
        FROM observations SEMI JOIN chosen USING (sequence, frame) JOIN roles USING (track_id, sequence)
        WHERE x2 - x1 >= 1 AND y2 - y1 >= 1 ORDER BY named DESC, score DESC, track_id
        """,
        roles=roles,
        chosen=frames.select(["sequence", "frame"]),
    )
