"""Which tracks of a run are taught, as what, and which are kept out."""

from collections.abc import Mapping, Sequence

import duckdb
import pyarrow as pa

from trackmine.discovery.ranking import rank_clusters
from trackmine.errors import TrackmineError
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.store.embeddings import embedding_matrix
from trackmine.store.run import Run
from trackmine.training.cyclists import CYCLIST, find_riders

MIN_TRACKS_TO_HOLD_OUT = 4  # of a class; with fewer, each is needed for training
_RANKED_TRACKS = 40_000


def best_clusters(run: Run, count: int) -> list[int]:
    """The clusters that are most worth a look, among the tracks that have no name or verdict yet."""
    sample = f"""
        SELECT cluster, score, embedding FROM (
            SELECT track_id, cluster, score
            FROM tracks JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)
            WHERE {{}} ORDER BY hash(track_id) LIMIT {_RANKED_TRACKS}
        ) JOIN embeddings USING (track_id) ORDER BY track_id
    """
    unknown, known = (run.query(sample.format(test)) for test in ("cluster >= 0 AND verdict IS NULL", "label NOT NULL"))
    if not len(unknown):
        return []
    recognised = embedding_matrix(known["embedding"]) if len(known) else None
    columns = embedding_matrix(unknown["embedding"]), unknown["cluster"].to_numpy(), unknown["score"].to_numpy()
    return [entry.cluster for entry in rank_clusters(*columns, recognised)[:count]]


def choose_tracks(
    connection: duckdb.DuckDBPyConnection, settings: TrainingSettings, clusters: Mapping[int, str], known: Sequence[str]
) -> None:
    """Make the tables `sorted`, of every track's `class` and `rejected` classes, and `taught`, of boxes on keyframes.

    `clusters` gives the class of each chosen cluster. A name that is a `known` class in another case is that class.
    """
    present = {
        number for (number,) in connection.sql("SELECT DISTINCT cluster FROM clusters WHERE cluster >= 0").fetchall()
    }
    if missing := sorted(clusters.keys() - present):
        has = f"its clusters are {min(present)} to {max(present)}" if present else "run `trackmine cluster` first"
        raise TrackmineError(f"the run has no cluster {missing[0]}; {has}")
    numbers, names = pa.array(clusters, pa.int32()), pa.array(clusters.values(), pa.string())
    connection.register("chosen", pa.table({"cluster": numbers, "cluster_class": names}))
    connection.register("known", pa.table({"spelling": pa.array(sorted(set(known)), pa.string())}))
    connection.execute(
        """
        CREATE TABLE sorted AS
        SELECT track_id, sequence, score, verdict IS NOT DISTINCT FROM 'named' AS named, label IS NOT NULL AS known,
            CASE WHEN verdict = 'named'
                    THEN coalesce((SELECT min(spelling) FROM known WHERE lower(spelling) = lower(name)), name)
                WHEN category IS NOT NULL THEN CASE WHEN score >= $1 THEN category END
                WHEN verdict IS NULL THEN cluster_class END AS class,
            -- A rejection that names no class is of the track's cluster.
            CASE WHEN verdict = 'rejected' AND rejected = [] AND cluster_class IS NOT NULL THEN [cluster_class]
                ELSE rejected END AS rejected
        FROM tracks JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)
        LEFT JOIN chosen USING (cluster)
        """,
        [settings.min_track_score],
    )
    find_riders(connection)
    if not settings.cyclists:
        connection.execute("DELETE FROM riders")
    connection.execute(
        f"""
        CREATE TABLE taught AS
        WITH seen AS (
            SELECT track_id, sequence, frame, class, named, score, x1, y1, x2, y2
            FROM observations JOIN sorted USING (track_id, sequence) SEMI JOIN keyframes USING (sequence, frame)
            -- Where the oracle missed a known object, its carried box is seldom tight enough to learn from.
            WHERE class IS NOT NULL AND (measured OR NOT known)
        ), boxes AS (
            FROM seen WHERE track_id NOT IN (SELECT bicycle FROM riders UNION SELECT person FROM riders WHERE NOT $2)
            UNION ALL
            SELECT bicycle, p.sequence, p.frame, '{CYCLIST}', true, p.score,
                least(p.x1, b.x1), least(p.y1, b.y1), greatest(p.x2, b.x2), greatest(p.y2, b.y2)
            FROM riders JOIN seen AS p ON p.track_id = person
            JOIN seen AS b ON b.track_id = bicycle AND b.frame = p.frame
            QUALIFY row_number() OVER (PARTITION BY bicycle, p.frame ORDER BY apart, person) = 1
                AND row_number() OVER (PARTITION BY person, p.frame ORDER BY apart, bicycle) = 1
        ), split AS (
            SELECT track_id, count(*) OVER own >= {MIN_TRACKS_TO_HOLD_OUT} AND
                row_number() OVER (own ORDER BY md5(track_id)) <= ceil($1 * count(*) OVER own - 1e-9) AS held_out
            FROM (SELECT DISTINCT track_id, class FROM boxes) WINDOW own AS (PARTITION BY class)
        )
        FROM boxes JOIN split USING (track_id)
        """,
        # DETR can give one place two answers, so its riders stay people, and no pedestrian is lost to the new class.
        [settings.held_out, settings.detector == "detr"],
    )


def choose_frames(connection: duckdb.DuckDBPyConnection, count: int) -> None:
    """Make the table `picked`. Classes take turns to pick a keyframe, and so do the tracks of a class."""
    connection.execute(
        """
        CREATE TABLE picked AS
        WITH wanted AS (
            SELECT track_id, sequence, frame, class, held_out FROM taught
            UNION ALL
            SELECT track_id, sequence, frame, '', false FROM observations JOIN sorted USING (track_id, sequence)
            SEMI JOIN keyframes USING (sequence, frame) WHERE rejected != []
        ), views AS (
            SELECT *, row_number() OVER (PARTITION BY track_id ORDER BY md5(track_id || frame)) AS nth FROM wanted
        ), turns AS (
            SELECT sequence, frame, row_number() OVER (PARTITION BY class, held_out ORDER BY nth, md5(track_id)) AS turn
            FROM views
        )
        SELECT sequence, frame FROM turns GROUP BY 1, 2 ORDER BY min(turn), md5(sequence || frame) LIMIT $1
        """,
        [count],
    )
