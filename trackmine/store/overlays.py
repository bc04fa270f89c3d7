"""The SQL that lays a model's findings over the mined tracks, and the user's corrections over both.

The schema `stored` has the files as they lie, `uncorrected` adds the findings, and the plain names add the corrections.
"""

from collections.abc import Collection

import duckdb
import pyarrow as pa

from trackmine.store.edit_log import LIVE_SQL, STANDING_SQL

_SHARED = (
    "greatest(least(a.x2, b.x2) - greatest(a.x1, b.x1), 0) * greatest(least(a.y2, b.y2) - greatest(a.y1, b.y1), 0)"
)
# Of the boxes of two relations, called a and b.
IOU_SQL = f"{_SHARED} / greatest((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - {_SHARED}, 1e-9)"
SAME_OBJECT_IOU = 0.5

_EXTENT = ("first_frame", "last_frame", "frame_count")
_REDRAWN = "(FROM findings WHERE NOT added AND frame_count IS NOT NULL)"


def _preferring(columns: Collection[str]) -> str:
    return f"b.* REPLACE ({', '.join(f'coalesce(a.{column}, b.{column}) AS {column}' for column in columns)})"


# A found box keeps the mask and position of the mined one that it tightens.
WITH_FINDINGS = {
    "tracks": f"SELECT {_preferring(_EXTENT)} FROM stored.tracks AS b LEFT JOIN {_REDRAWN} AS a USING (track_id)",
    "observations": f"""
        FROM stored.observations ANTI JOIN {_REDRAWN} USING (sequence, track_id)
        UNION ALL SELECT a.* EXCLUDE (score), {
        ", ".join(f"CASE WHEN {IOU_SQL} >= {SAME_OBJECT_IOU} THEN b.{each} END" for each in ("mask", "x", "y", "z"))
    }
        FROM (FROM found_boxes SEMI JOIN {_REDRAWN} USING (sequence, track_id)) AS a
        LEFT JOIN stored.observations AS b USING (sequence, track_id, frame)
    """,
}

WITH_CORRECTIONS = {
    "tracks": f"""
        SELECT {_preferring((*_EXTENT, "representative_frame", "crop"))}
        FROM uncorrected.tracks AS b LEFT JOIN corrected.tracks AS a USING (track_id)
        WHERE a.frame_count IS DISTINCT FROM 0
        UNION ALL SELECT * EXCLUDE (added) FROM corrected.tracks WHERE added AND frame_count > 0
    """,
    "observations": """
        FROM uncorrected.observations ANTI JOIN corrected.hidden USING (track_id, frame)
        UNION ALL FROM corrected.observations
    """,
    "crops": """
        FROM uncorrected.crops ANTI JOIN (
            SELECT track_id, frame FROM corrected.hidden WHERE deleted
            UNION ALL SELECT track_id, frame FROM corrected.crops
        ) USING (track_id, frame)
        ANTI JOIN (FROM corrected.tracks WHERE frame_count = 0) USING (track_id)
        UNION ALL FROM corrected.crops
    """,
    "embeddings": """
        FROM uncorrected.embeddings ANTI JOIN (
            SELECT track_id FROM corrected.tracks WHERE frame_count = 0
            UNION ALL SELECT track_id FROM corrected.embeddings
        ) USING (track_id)
        UNION ALL FROM corrected.embeddings
    """,
}

CATEGORIES_SQL = f"""
    WITH decided AS (
        SELECT track_id,
            min(name) FILTER (verdict IN ('named', 'renamed')) AS name,
            min(if(verdict = 'renamed', 'named', verdict)) AS verdict,  -- junk, then named, then rejected
            bool_or(verdict = 'renamed') AS renamed,
            list_sort(list(name) FILTER (verdict = 'rejected' AND name IS NOT NULL)) AS refused
        FROM ({STANDING_SQL}) GROUP BY track_id
    ), judged AS (
        SELECT track_id, name, verdict, tracks.label, tracks.score, found.label AS found_label, found.model,
            found.score AS found_score, coalesce(refused, []) AS rejected,
            CASE
                WHEN renamed THEN if(tracks.label IS NULL OR found.label IS NOT NULL, 'model', 'oracle')
                WHEN verdict IN ('named', 'junk') THEN 'user'
                WHEN found.label IS NOT NULL AND NOT list_contains(rejected, found.label) THEN 'model'
                WHEN tracks.label IS NOT NULL AND NOT list_contains(rejected, tracks.label) THEN 'oracle'
                WHEN verdict = 'rejected' THEN 'user'
            END AS source
        FROM tracks LEFT JOIN decided USING (track_id) LEFT JOIN findings AS found USING (track_id)
    )
    SELECT track_id, name, verdict,
        coalesce(name, CASE source WHEN 'model' THEN found_label WHEN 'oracle' THEN label END) AS category,
        rejected, source,
        CASE WHEN source = 'model' THEN coalesce(found_score, score) WHEN source = 'oracle' THEN score
            WHEN name IS NOT NULL THEN 1 END AS confidence,
        CASE WHEN source = 'model' THEN model END AS model
    FROM judged
"""

# A correction counts once its edit is in `names`, and for the version of the recording that the run now holds.
STANDING_CORRECTIONS_SQL = f"""
    FROM corrections SEMI JOIN sequences USING (sequence, fingerprint)
    WHERE edit IS NULL OR edit IN (SELECT edit FROM ({LIVE_SQL}))
"""

# Each step fills a table of the schema `corrected`. None reads a picture or a mask of the mined tables.
_CORRECTED = {
    "hidden": "SELECT track_id, frame, action = 'delete' AS deleted FROM outcome WHERE action != 'mined'",
    "observations": """
        SELECT track_id, sequence, frame, x1, y1, x2, y2, measured, mask, x, y, z FROM outcome WHERE action = 'box'
    """,
    "crops": "SELECT track_id, sequence, frame, x1, y1, x2, y2, crop, context FROM pictures",
    "tracks": """
        SELECT track_id, sequence, label, score, first_frame, last_frame, coalesce(frame_count, 0) AS frame_count,
            representative_frame, crop, added
        FROM present LEFT JOIN (
            SELECT track_id, min(frame) AS first_frame, max(frame) AS last_frame, count(*)::INT AS frame_count
            FROM outcome WHERE action != 'delete' GROUP BY track_id
        ) USING (track_id) LEFT JOIN (
            SELECT DISTINCT ON (track_id) track_id, frame AS representative_frame, crop
            FROM pictures JOIN present USING (track_id) WHERE representative OR added
            ORDER BY track_id, representative DESC, time DESC, frame
        ) USING (track_id)
    """,
    "embeddings": """
        SELECT DISTINCT ON (track_id) track_id, embedding
        FROM standing SEMI JOIN (FROM outcome WHERE action != 'delete') USING (track_id)
        WHERE action = 'embed' AND embedder IS NOT DISTINCT FROM getvariable('embedder') ORDER BY track_id, time DESC
    """,
}


def in_sequences(connection: duckdb.DuckDBPyConnection, relation: str) -> str:
    """Spell out a relation's sequences as a condition, which lets a scan skip every other file."""
    names = [name for (name,) in connection.sql(f"SELECT DISTINCT sequence FROM {relation}").fetchall()]
    return f"sequence IN ({', '.join(str(duckdb.ConstantExpression(name)) for name in names)})" if names else "false"


def register_ids(connection: duckdb.DuckDBPyConnection, view: str, track_ids: Collection[str]) -> None:
    """Put track ids in a view with the column `track_id`, to join with."""
    connection.register(view, pa.table({"track_id": pa.array(list(track_ids), pa.string())}))


def replay_corrections(connection: duckdb.DuckDBPyConnection, track_ids: Collection[str] | None) -> None:
    """Work out what the corrections make of these tracks, or with None of all, in the schema `corrected`."""
    register_ids(connection, "replayed", track_ids or ())
    chosen = "true" if track_ids is None else "track_id IN (FROM replayed)"
    connection.execute(
        f"CREATE OR REPLACE TABLE corrected.standing AS FROM ({STANDING_CORRECTIONS_SQL}) WHERE {chosen}"
    )
    near = in_sequences(connection, "corrected.standing")
    connection.execute(
        f"""
        SET search_path = 'corrected,main';
        CREATE OR REPLACE TABLE present AS SELECT DISTINCT ON (track_id) * FROM (
            SELECT track_id, sequence, NULL AS label, NULL AS score, false AS added
            FROM uncorrected.tracks SEMI JOIN standing USING (track_id) WHERE {near}
            UNION ALL SELECT track_id, sequence, label, score, true FROM standing WHERE action = 'add'
        ) ORDER BY track_id, added;
        CREATE OR REPLACE TABLE clock AS SELECT sequence, frame, time AS frame_time FROM frames WHERE {near};
        CREATE OR REPLACE TABLE placed AS
        SELECT standing.* REPLACE (clock.frame AS frame)
        FROM standing JOIN clock USING (sequence, frame_time) SEMI JOIN present USING (track_id);
        CREATE OR REPLACE TABLE outcome AS
        WITH boxes AS (
            FROM placed WHERE action = 'box' UNION ALL BY NAME
            SELECT track_id, sequence, frame, frame_time, 'mined' AS action
            FROM (FROM uncorrected.observations WHERE {near}) SEMI JOIN present USING (track_id)
            JOIN clock USING (sequence, frame)
        )
        SELECT DISTINCT ON (track_id, frame) * FROM (
            FROM boxes UNION ALL BY NAME
            SELECT boxes.track_id, boxes.frame, cut.action, cut.time FROM boxes JOIN standing AS cut
            ON cut.track_id = boxes.track_id AND boxes.frame_time BETWEEN cut.frame_time AND cut.end_time
            WHERE cut.action = 'delete'
        ) ORDER BY track_id, frame, time DESC NULLS LAST, action;
        CREATE OR REPLACE TABLE pictures AS
        SELECT DISTINCT ON (track_id, frame) *
        FROM placed SEMI JOIN (FROM outcome WHERE action != 'delete') USING (track_id, frame)
        WHERE action = 'crop' ORDER BY track_id, frame, time DESC, representative DESC
        """
    )
    for table, sql in _CORRECTED.items():
        connection.execute(
            f"CREATE OR REPLACE TABLE corrected.{table} AS {sql}"
            if track_ids is None
            else f"DELETE FROM corrected.{table} WHERE {chosen}; INSERT INTO corrected.{table} {sql}"
        )
    connection.execute("RESET search_path")
    connection.unregister("replayed")
