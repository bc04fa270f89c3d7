"""Chooses the tracks of an export, and marks the doubtful ones."""

from collections.abc import Collection
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.schemas.settings.export import SURE_SCORE, ExportSettings
from trackmine.store.names import clean_name
from trackmine.store.picking import DESCRIBED_SQL, did_you_mean, tracks_of_query, tracks_where

UNKNOWN = "unknown"

# Where this share of a cluster has one name, its unnamed tracks may well be the same thing, and are not background.
NAMED_SHARE = 0.25
SMALLEST_SHARE = 0.02  # of the named boxes, which may be smaller than the size that counts as their least


@dataclass(frozen=True)
class Completeness:
    """For which of an export's named classes a detector has found the objects that the user did not name."""

    complete: list[str] = field(default_factory=list)
    incomplete: dict[str, str] = field(default_factory=dict)
    """The others, each with the reason."""


def named_classes(connection: duckdb.DuckDBPyConnection, settings: ExportSettings) -> tuple[list[str], list[str]]:
    """List the exported classes that the oracle does not know, and the sequences in which frames may be chosen."""
    classes = connection.execute(
        """
        SELECT DISTINCT category FROM judged WHERE source IN ('user', 'model') AND list_contains(?, category)
            AND category NOT IN (SELECT label FROM tracks WHERE label IS NOT NULL) ORDER BY 1
        """,
        [_judge_tracks(connection, settings)],
    ).fetchall()
    filtered = "judged WHERE chosen" if settings.where or settings.sql else "sequences"
    sequences = connection.sql(f"SELECT DISTINCT sequence FROM {filtered} ORDER BY 1").fetchall()
    return [name for (name,) in classes], [name for (name,) in sequences]


def choose_tracks(
    connection: duckdb.DuckDBPyConnection, settings: ExportSettings, complete: Collection[str], marks_doubt: bool
) -> list[str]:
    """Give the exported classes, and make the table `exported` of all of their tracks.

    Its columns are `track_id`, `sequence`, `number` (from 1), `category`, `score`, `representative_frame`, `doubtful`,
    `chosen`: whether the track is a reason to export a frame, and `min_size`: the longer side below which a box of it
    is doubtful. Clusters cast no doubt on a `complete` class, since a detector has judged their tracks.
    """
    classes = _judge_tracks(connection, settings)
    connection.execute(
        f"""
        CREATE TABLE exported AS
        WITH shares AS (
            SELECT cluster, name AS likely, count(*) / sum(count(*)) OVER (PARTITION BY cluster) AS share
            FROM judged WHERE cluster >= 0 GROUP BY cluster, name
        ), hints AS (
            SELECT cluster, arg_max(likely, (share, likely)) AS likely FROM shares
            WHERE share >= {NAMED_SHARE} AND list_contains($hinted::TEXT[], likely) GROUP BY cluster
        ), floors AS (
            SELECT category, least($min_size, quantile_cont(greatest(x2 - x1, y2 - y1), {SMALLEST_SHARE})) AS floor
            FROM (
                SELECT track_id, x1, y1, x2, y2 FROM stored.observations
                UNION ALL SELECT track_id, x1, y1, x2, y2 FROM corrections WHERE action = 'box'
            ) JOIN judged USING (track_id)
            WHERE source = 'user' AND list_contains($complete::TEXT[], category) GROUP BY category
        ), marked AS (
            SELECT *, coalesce(list_contains($classes, category), false) AS own
            FROM judged LEFT JOIN hints USING (cluster) LEFT JOIN floors USING (category)
            WHERE own OR (unknown AND verdict IS NULL AND likely IS NOT NULL)
        )
        SELECT track_id, sequence, score, representative_frame, own AND chosen AS chosen,
            doubtful OR NOT own AS doubtful, CASE WHEN own THEN category ELSE likely END AS category,
            CASE WHEN track_id IN (SELECT track_id FROM findings ANTI JOIN corrected_tracks USING (track_id))
                THEN coalesce(floor, 0) ELSE 0 END AS min_size,
            row_number() OVER (ORDER BY sequence, first_frame, track_id)::INT AS number
        FROM marked
        """,
        {
            "classes": classes,
            "hinted": [name for name in classes if name not in complete],
            "complete": list(complete),
            "min_size": settings.min_size if marks_doubt else 0.0,
        },
    )
    return classes


def _judge_tracks(connection: duckdb.DuckDBPyConnection, settings: ExportSettings) -> list[str]:
    """Make the table `judged`, which says of each track whether it is `chosen` or `doubtful`, and give the classes."""
    connection.execute(
        f"""
        CREATE TABLE offered AS SELECT track_id, sequence, first_frame, representative_frame, cluster, name, source,
            CASE WHEN source = 'model' THEN confidence ELSE score END AS score, category IS NULL AS unknown, verdict,
            -- Tracks that a user has named "unknown" are a class like any other, which the unnamed ones never join.
            coalesce(category, CASE WHEN NOT EXISTS (FROM categories WHERE category = '{UNKNOWN}') THEN '{UNKNOWN}' END)
                AS category
        {DESCRIBED_SQL} WHERE verdict IS DISTINCT FROM 'junk'
        """
    )
    wanted = [clean_name(category) for category in settings.category]
    _check_categories(connection, wanted)
    connection.register("picked", pa.table({"track_id": pa.array(_picked(connection, settings), pa.string())}))
    connection.execute(
        """
        CREATE TABLE judged AS SELECT *,
            score < coalesce($min_score, CASE WHEN source = 'oracle' AND NOT unknown THEN $sure ELSE 0 END)::FLOAT
                AS doubtful,
            NOT doubtful AND ($every OR track_id IN (FROM picked))
                AND CASE WHEN len($wanted) THEN list_contains($wanted::TEXT[], category) ELSE NOT unknown END AS chosen
        FROM offered
        """,
        {
            "min_score": settings.min_score,
            "sure": SURE_SCORE,
            "every": not (settings.where or settings.sql),
            "wanted": wanted,
        },
    )
    classes = [
        name for (name,) in connection.sql("SELECT DISTINCT category FROM judged WHERE chosen ORDER BY 1").fetchall()
    ]
    if not classes or set(wanted) - set(classes):
        what = f"of {min(set(wanted) - set(classes))!r}" if wanted else "with a class or a name"
        raise TrackmineError(
            f"no track {what} is left to export; lower --min-score, widen --where, name some with `trackmine review`, "
            f"or ask for --category {UNKNOWN}"
        )
    return classes


def _check_categories(connection: duckdb.DuckDBPyConnection, wanted: list[str]) -> None:
    commonest = "SELECT category FROM offered WHERE category IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1"
    present = [category for (category,) in connection.sql(commonest).fetchall()]
    if missing := [category for category in wanted if category not in present]:
        hint = did_you_mean(missing[0], present) or f"; it has {', '.join(present[:12]) or 'no tracks'}"
        raise TrackmineError(f"the run has no track of the category {missing[0]!r}{hint}")


def _picked(connection: duckdb.DuckDBPyConnection, settings: ExportSettings) -> list[str]:
    if settings.where and settings.sql:
        raise TrackmineError("give --where or --sql, not both")
    if settings.where:
        return tracks_where(connection, settings.where)
    return tracks_of_query(connection, settings.sql) if settings.sql else []
