"""The run's tracks, without their pictures, sorted into the groups that the gallery shows."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from trackmine.discovery.objectness import looks_like_junk, refine_scores
from trackmine.discovery.ranking import ClusterRanks
from trackmine.errors import TrackmineError
from trackmine.report.drawing import hue
from trackmine.store.embeddings import EmbeddedTracks

Json = dict[str, Any]

RARE_FINDS = 200
MIN_ROW = 12  # tracks; a shorter row says too little about its group

_CARDS_SQL = """
    SELECT track_id, tracks.sequence, label, score, first_frame, last_frame, frame_count, representative_frame AS frame,
        cluster, outlier_score, rare_rank, rare_repeats, repeat_of, name, verdict, category, source,
        finding, round(finding_score::DOUBLE, 4) AS finding_score
    FROM tracks JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)
    LEFT JOIN (SELECT track_id, label AS finding, score AS finding_score FROM findings) USING (track_id)
"""
_MARKED = "verdict = 'junk' OR verdict = 'named' AND label IS NULL"
_NOT_JUNK = "verdict IS DISTINCT FROM 'junk'"
# A group's key is its kind, or `kind:value`. Each kind has a condition on `cards`, and an order.
_KINDS = {
    "cluster": ("cluster = $value::INT", "outlier_score"),
    "category": ("category = $value", "coalesce(finding_score, score) DESC"),
    "rare": (f"rare_rank IS NOT NULL AND {_NOT_JUNK}", "coalesce(like_junk, false), rare_rank"),
    "repeats": ("$value IN (track_id, repeat_of)", "track_id != $value, score DESC"),
    "loose": (f"coalesce(cluster, -1) < 0 AND category IS NULL AND {_NOT_JUNK}", "coalesce(objectness, score) DESC"),
    "junk": ("verdict = 'junk'", "score DESC"),
    "findings": ("source = 'model' AND category IS NOT NULL", "finding_score"),
}
_TITLES = {"rare": "Rare finds", "loose": "In no cluster", "junk": "Junk", "findings": "Findings"}
# It changes with a group's members, and so tells the page which rows to load again.
_STAMP = "bit_xor(hash(track_id))::VARCHAR"


def id_table(track_ids: Sequence[str]) -> pa.Table:
    return pa.table({"track_id": pa.array(track_ids, pa.string())})


class Catalogue:
    """Keeps one row a track in the table `cards`, on a pinned connection of the run.

    The clusters stay as they were at its start, so that a cluster's number means what the page shows.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        connection.execute(
            f"""
            SET GLOBAL parquet_metadata_cache = true;
            CREATE TABLE cards AS {_CARDS_SQL};
            CREATE TABLE refined (track_id VARCHAR, objectness FLOAT, like_junk BOOLEAN);
            """
        )
        self._ranks = ClusterRanks(connection)
        self._order = self._ranks.order()
        offers = connection.sql(
            "SELECT cluster, any_value(suggested_name), bool_or(background) FROM clusters GROUP BY cluster"
        )
        self._offers = {cluster: (name, bool(background)) for cluster, name, background in offers.fetchall()}

    def refresh(self, track_ids: Sequence[str] | None) -> None:
        """Make the cards of some tracks, or of all, again. The table `former` keeps what they were."""
        among = "true"
        if track_ids is not None:
            self.connection.register("touched", id_table(track_ids))
            among = "track_id IN (FROM touched)"
        self.connection.execute(
            f"""
            CREATE OR REPLACE TABLE former AS FROM cards WHERE {among};
            CREATE OR REPLACE TABLE fresh AS {_CARDS_SQL} WHERE {among};
            DELETE FROM cards WHERE {among};
            INSERT INTO cards FROM fresh;
            """
        )

    def marks(self) -> int | None:
        """Give a digest of the verdicts that `refine` learns from, or None if there are none."""
        return self.connection.sql(f"SELECT bit_xor(hash(track_id, verdict)) FROM cards WHERE {_MARKED}").fetchall()[0][
            0
        ]

    def refine(self, tracks: EmbeddedTracks) -> None:
        """Order the unknown tracks and the clusters by the user's names and junk marks."""
        ids = tracks.columns["track_id"]
        self.connection.register("embedded", pa.table({"track_id": ids, "row": np.arange(len(ids))}))
        marks = self.connection.sql(
            f"SELECT row, verdict = 'junk' AS junk FROM embedded JOIN cards USING (track_id) WHERE {_MARKED}"
        ).fetchnumpy()
        named, junk = np.zeros((2, len(ids)), bool)
        named[marks["row"]], junk[marks["row"]] = ~marks["junk"], marks["junk"]
        scores = tracks.columns["score"].to_numpy()
        refined = refine_scores(tracks.embeddings, scores, named, junk)
        columns = {"track_id": ids, "objectness": refined, "like_junk": looks_like_junk(refined, scores)}
        self.connection.register("embedded", pa.table(columns))
        means = self.connection.sql(
            """
            CREATE OR REPLACE TABLE refined AS FROM embedded;
            SELECT cluster, avg(objectness) FROM refined JOIN cards USING (track_id) WHERE cluster >= 0 GROUP BY cluster
            """
        )
        self._order = self._ranks.order(dict(means.fetchall()))

    def groups(self) -> dict[str, list[Json]]:
        """List the groups of each page."""
        return {
            "clusters": self._clusters() + self._single("loose"),
            "rare": self._single("rare"),
            "categories": self._categories() + self._single("junk"),
            "check": self._single("findings"),
        }

    def members(self, key: str, limit: int | None = None, skip: Sequence[str] = (), last: bool = False) -> list[str]:
        """List a group's track ids, the most typical or the best first. `last` takes the limit from the other end."""
        kind, _, value = key.partition(":")
        if kind not in _KINDS:
            raise TrackmineError(f"there is no group {key!r}")
        condition, order = _KINDS[kind]
        self.connection.register("skipped", id_table(skip))
        found = self.connection.sql(
            f"""
            SELECT track_id FROM cards {"LEFT JOIN refined USING (track_id)" if kind in ("rare", "loose") else ""}
            ANTI JOIN skipped USING (track_id) WHERE {condition} ORDER BY {order}, track_id LIMIT $limit
            """,
            params={"limit": None if last else limit} | ({"value": value} if "$value" in condition else {}),
        ).to_arrow_table()["track_id"]
        return (found[-limit:] if last and limit else found).to_pylist()

    def cards(self, track_ids: Sequence[str]) -> list[Json]:
        """Give what the gallery says about each of these tracks that the run has, in their order."""
        self.want(track_ids)
        rows = self.connection.sql(
            "SELECT * EXCLUDE (outlier_score, repeat_of) REPLACE (round(score::DOUBLE, 2) AS score) "
            "FROM cards SEMI JOIN wanted USING (track_id)"
        )
        found = {row["track_id"]: row for row in rows.to_arrow_table().to_pylist()}
        return [found[t] | {"hue": hue(found[t]["category"], found[t]["cluster"])} for t in track_ids if t in found]

    def track_beside(
        self, place: tuple[str, int, str], category: str | None, later: bool
    ) -> tuple[str, int, str] | None:
        """Find the sequence, frame and id of the track that follows or precedes such a place, in a category or any."""
        sign, direction = (">", "ASC") if later else ("<", "DESC")
        return self.connection.execute(
            f"""
            SELECT sequence, frame, track_id FROM cards
            WHERE category = coalesce(?, category) AND (sequence, frame, track_id) {sign} (?, ?::INT, ?)
            ORDER BY ALL {direction} LIMIT 1
            """,
            [category, *place],
        ).fetchone()

    def want(self, track_ids: Sequence[str]) -> None:
        """Put track ids in the view `wanted`, to join with."""
        self.connection.register("wanted", id_table(track_ids))

    def _clusters(self) -> list[Json]:
        """A cluster has a name when most of its tracks do, leaving aside the junk and the dropped."""
        rows = self.connection.sql(
            """
            SELECT cluster, sum(tracks), coalesce(sum(tracks) FILTER (verdict IS NULL), 0),
                coalesce(sum(tracks) FILTER (verdict = 'junk'), 0), coalesce(sum(tracks) FILTER (name IS NOT NULL), 0),
                arg_max(name, (tracks, name)), coalesce(max(tracks) FILTER (name IS NOT NULL), 0)
            FROM (SELECT cluster, name, verdict, count(*) AS tracks FROM cards WHERE cluster >= 0 GROUP BY ALL)
            GROUP BY cluster
            """
        ).fetchall()
        groups = {}
        for cluster, size, undecided, junk, named, commonest, sharing in rows:
            name = commonest if 2 * sharing > named + undecided else None
            suggested, background = self._offers[cluster]
            groups[cluster] = {
                "key": f"cluster:{cluster}",
                "title": f"Cluster {cluster}",
                "size": size,
                "stamp": size,
                "open": undecided,
                "junk": junk,
                "name": name,
                "named": sharing if name else named,
                "suggested_name": suggested or ("background" if background else None),
                "background": background,
                "hue": hue(name, cluster),
            }
        return [groups[cluster] for cluster in self._order if cluster in groups]

    def _categories(self) -> list[Json]:
        rows = self.connection.sql(
            f"""
            SELECT category, count(*) AS size, count(name) AS named, {_STAMP} FROM cards WHERE category IS NOT NULL
            GROUP BY category ORDER BY named = 0, size DESC, category
            """
        )
        return [
            {"key": f"category:{name}", "title": name, "size": size, "named": named, "stamp": stamp, "hue": hue(name)}
            for name, size, named, stamp in rows.fetchall()
        ]

    def _single(self, kind: str) -> list[Json]:
        [(size, stamp)] = self.connection.sql(
            f"SELECT count(*), {_STAMP} FROM cards WHERE {_KINDS[kind][0]}"
        ).fetchall()
        return [{"key": kind, "title": _TITLES[kind], "size": size, "stamp": stamp, "hue": None}] if size else []


def feature_tracks(catalogue: Catalogue, pages: dict[str, list[Json]], budget: int) -> dict[str, list[str]]:
    """Choose each group's first tracks, within a budget. Groups share it evenly, and the lowest ranked may get none."""
    featured = {group["key"]: catalogue.members(group["key"], min(RARE_FINDS, budget // 4)) for group in pages["rare"]}
    repeated = [card["track_id"] for card in catalogue.cards(featured.get("rare", [])) if card["rare_repeats"]]
    for key in (f"repeats:{track}" for track in repeated[: budget // 16]):
        featured[key] = catalogue.members(key, max(2, budget // 8 // len(repeated)))
    budget -= sum(map(len, featured.values()))
    categories = _within(pages["categories"], budget // 3)
    groups = categories + _within(pages["clusters"], budget - _cost(categories, MIN_ROW))
    row = bisect_right(range(1, budget + 1), budget, key=lambda length: _cost(groups, length))
    return featured | {group["key"]: catalogue.members(group["key"], row) for group in groups}


def _within(groups: list[Json], budget: int) -> list[Json]:
    return groups[: bisect_right(range(1, len(groups) + 1), budget, key=lambda count: _cost(groups[:count], MIN_ROW))]


def _cost(groups: list[Json], row: int) -> int:
    return sum(min(group["size"], row) for group in groups)
