"""Which person rides which bicycle."""

import duckdb

CYCLIST = "cyclist"

_REACH = 1.0  # metres, as in the paper
_PERSON_HEIGHT = 1.7  # metres: the ruler with which offsets in the image are read
_DEPTH_ERROR = 0.05  # the share of the depth that stereo may be wrong by
_MAX_DRIFT = 0.4  # metres by which a rider shifts along the bicycle; a walker does so in a third of a second
_MIN_TOGETHER = 0.7  # of the frames that show both
_MIN_SECONDS = 0.45


def find_riders(connection: duckdb.DuckDBPyConnection) -> None:
    """From the table `sorted` of tracks and their classes, make the table `riders` of `person` and `bicycle` ids.

    They are within a metre for most of the time that both are seen, and one does not move past the other.
    """
    connection.execute(
        f"""
        CREATE TABLE riders AS
        WITH seen AS (
            SELECT track_id, sequence, frame, class, x1, y1, x2, y2, z
            FROM observations JOIN sorted USING (track_id, sequence)
            WHERE class IN ('person', 'bicycle') AND NOT list_contains(rejected, '{CYCLIST}')
        ), pairs AS (
            SELECT p.track_id AS person, b.track_id AS bicycle, time,
                {_PERSON_HEIGHT} / greatest(p.y2 - p.y1, 1) AS metres,
                (p.x1 + p.x2 - b.x1 - b.x2) / 2 * metres AS across,
                coalesce(greatest(abs(p.z - b.z) - {_DEPTH_ERROR} * p.z, 0), 0) AS along,
                -- Without depth, only a bicycle at the person's feet and of a fitting size is at the same distance.
                sqrt(across ^ 2 + along ^ 2) < {_REACH} AND p.y1 < b.y1 AND p.y2 > b.y1
                    AND (b.y2 - p.y2) * metres BETWEEN -0.3 AND {_REACH} AND (b.y2 - b.y1) * metres > 0.5 AS near
            FROM seen AS p JOIN seen AS b USING (sequence, frame) JOIN frames USING (sequence, frame)
            WHERE p.class = 'person' AND b.class = 'bicycle'
        ), together AS (
            SELECT person, bicycle, median(abs(across)) AS apart FROM pairs GROUP BY ALL
            HAVING avg(near::INT) >= {_MIN_TOGETHER} AND max(time) - min(time) >= {_MIN_SECONDS}
                AND quantile_cont(across, 0.9) - quantile_cont(across, 0.1) < {_MAX_DRIFT}
        )
        SELECT person, bicycle, apart FROM together
        """
    )
