"""The run's tracks, without their pictures, sorted into the groups that the gallery shows."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa

from trackmine.discovery.ranking import cluster_order
from trackmine.errors import TrackmineError
from trackmine.report.drawing import hue
from trackmine.store.picking import DESCRIBED_SQL

Json = dict[str, Any]

# A group's key is its kind, or `kind:value`. Each kind has a condition on `cards`, and an order.
_KINDS = {
    "cluster": ("cluster = $value::INT", "outlier_score"),
    "category": ("category = $value", "score DESC"),
    "rare": ("rare_rank IS NOT NULL", "rare_rank"),
    "loose": ("coalesce(cluster, -1) < 0 AND category IS NULL AND verdict IS DISTINCT FROM 'junk'", "score DESC"),
    "junk": ("verdict = 'junk'", "score DESC"),
}
RARE_FINDS = 200
MIN_ROW = 12  # tracks; a shorter row says too little about its group
_TITLES = {"rare": "Rare finds", "loose": "In no cluster", "junk": "Junk"}


class Catalogue:
    """It keeps one row a track in the table `cards`, on a connection of the run.

    It holds the tracks and clusters as they were at its start, so that a cluster's number means what the page shows
    even if the run is clustered again meanwhile.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        connection.execute(
            f"""
            SET parquet_metadata_cache = true;
            ALTER VIEW tracks RENAME TO stored_tracks;
            ALTER VIEW clusters RENAME TO stored_clusters;
            CREATE TABLE tracks AS SELECT * EXCLUDE (crop) FROM stored_tracks;
            CREATE TABLE clusters AS FROM stored_clusters;
            CREATE TABLE cards AS
            SELECT track_id, sequence, label, score, first_frame, last_frame, frame_count,
                representative_frame AS frame, cluster, outlier_score, rare_rank, rare_repeats, name, verdict, category
            {DESCRIBED_SQL}
            """
        )
        self._cluster_order = cluster_order(connection)

    def refresh(self) -> None:
        """Catch up with the table `names`."""
        self.connection.execute(
            """
            UPDATE cards SET name = now.name, verdict = now.verdict, category = now.category FROM categories AS now
            WHERE cards.track_id = now.track_id
                AND (cards.verdict, cards.category) IS DISTINCT FROM (now.verdict, now.category)
            """
        )

    def groups(self) -> dict[str, list[Json]]:
        """The groups of each page."""
        return {
            "clusters": self._clusters() + self._single("loose"),
            "rare": self._single("rare"),
            "categories": self._categories() + self._single("junk"),
        }

    def members(self, key: str, offset: int = 0, limit: int | None = None) -> list[str]:
        """A group's track ids, the most typical or the best first."""
        kind, _, value = key.partition(":")
        if kind not in _KINDS:
            raise TrackmineError(f"there is no group {key!r}")
        condition, order = _KINDS[kind]
        found = self.connection.execute(
            f"SELECT track_id FROM cards WHERE {condition} ORDER BY {order}, track_id LIMIT $limit OFFSET $offset",
            {"limit": limit, "offset": offset} | ({"value": value} if "$value" in condition else {}),
        )
        return [track for (track,) in found.fetchall()]

    def cards(self, track_ids: Sequence[str]) -> list[Json]:
        """What the gallery says about each of these tracks, in their order."""
        self.want(track_ids)
        rows = self.connection.sql(
            "SELECT * EXCLUDE (outlier_score) REPLACE (round(score::DOUBLE, 2) AS score) "
            "FROM cards SEMI JOIN wanted USING (track_id)"
        )
        found = {row["track_id"]: row for row in rows.to_arrow_table().to_pylist()}
        return [found[t] | {"hue": hue(found[t]["category"], found[t]["cluster"])} for t in track_ids if t in found]

    def want(self, track_ids: Sequence[str]) -> None:
        """Put track ids in the view `wanted`, to join with."""
        self.connection.register("wanted", pa.table({"track_id": pa.array(track_ids, pa.string())}))

    def _clusters(self) -> list[Json]:
        rows = self.connection.sql(
            """
            SELECT cluster, sum(tracks), sum(tracks) FILTER (verdict IS NULL), sum(tracks) FILTER (verdict = 'junk'),
                arg_max(name, (tracks, name)), max(tracks) FILTER (name IS NOT NULL)
            FROM (SELECT cluster, name, verdict, count(*) AS tracks FROM cards WHERE cluster >= 0 GROUP BY ALL)
            GROUP BY cluster
            """
        ).fetchall()
        groups = {
            cluster: {
                "key": f"cluster:{cluster}",
                "title": f"Cluster {cluster}",
                "size": size,
                "open": undecided or 0,
                "junk": junk or 0,
                "name": name,
                "named": named or 0,
                "hue": hue(name, cluster),
            }
            for cluster, size, undecided, junk, name, named in rows
        }
        return [groups[cluster] for cluster in self._cluster_order]

    def _categories(self) -> list[Json]:
        rows = self.connection.sql(
            """
            SELECT category, count(*) AS size, count(name) AS named FROM cards WHERE category IS NOT NULL
            GROUP BY category ORDER BY named = 0, size DESC, category
            """
        )
        return [
            {"key": f"category:{name}", "title": name, "size": size, "named": named, "hue": hue(name, None)}
            for name, size, named in rows.fetchall()
        ]

    def _single(self, kind: str) -> list[Json]:
        [(size,)] = self.connection.sql(f"SELECT count(*) FROM cards WHERE {_KINDS[kind][0]}").fetchall()
        return [{"key": kind, "title": _TITLES[kind], "size": size, "hue": None}] if size else []


def feature_tracks(catalogue: Catalogue, pages: dict[str, list[Json]], budget: int) -> dict[str, list[str]]:
    """The first tracks of each group, within a budget. Groups share it evenly, and the lowest ranked may get none."""
    featured = {
        group["key"]: catalogue.members(group["key"], 0, min(RARE_FINDS, budget // 4)) for group in pages["rare"]
    }
    budget -= sum(map(len, featured.values()))
    categories = _within(pages["categories"], budget // 3)
    groups = categories + _within(pages["clusters"], budget - _cost(categories, MIN_ROW))
    row = bisect_right(range(1, budget + 1), budget, key=lambda length: _cost(groups, length))
    return featured | {group["key"]: catalogue.members(group["key"], 0, row) for group in groups}


def _within(groups: list[Json], budget: int) -> list[Json]:
    return groups[: bisect_right(range(1, len(groups) + 1), budget, key=lambda count: _cost(groups[:count], MIN_ROW))]


def _cost(groups: list[Json], row: int) -> int:
    return sum(min(group["size"], row) for group in groups)
