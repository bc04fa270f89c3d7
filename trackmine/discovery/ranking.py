"""Which clusters are worth a look first."""

from dataclasses import dataclass

import duckdb
import numpy as np

from trackmine.discovery.neighbours import directions, find_neighbours, rows_by_label, sample_rows
from trackmine.store.embeddings import embedding_matrix

_RANKED_SAMPLE = 40_000  # clustered tracks, drawn evenly so that the clusters keep their proportions
_MIN_PER_CLUSTER = 5
_KNOWN_SAMPLE = 5000
_MEMBERS = 100  # of each cluster, that are measured
_CROWD = 10_000
_NEIGHBOURS = 5
# A cluster of this many tracks has half the support that any can have. Past a hundred, more tracks add little.
_HALF_SUPPORT = 5
# What the worst track counts for, beside 1 for the best.
_LEAST_QUALITY = 0.6


@dataclass(frozen=True)
class RankedCluster:
    cluster: int
    size: int
    interest: float
    """From 0 to 1: how worth a look it is."""


def cluster_order(connection: duckdb.DuckDBPyConnection, undecided_only: bool = False) -> list[int]:
    """Rank the clusters on a run's connection, best first, from a bounded sample of their tracks.

    With `undecided_only`, tracks that have a name or a verdict are left out, and so are clusters that have no others.
    """
    sample = connection.sql(
        f"""
        SELECT cluster, score, embedding FROM embeddings JOIN (
            SELECT track_id, cluster, score FROM tracks JOIN clusters USING (track_id) JOIN categories USING (track_id)
            WHERE {"verdict IS NULL" if undecided_only else "true"}
            QUALIFY row_number() OVER (ORDER BY hash(track_id)) <= {_RANKED_SAMPLE}
                OR row_number() OVER (PARTITION BY cluster ORDER BY hash(track_id)) <= {_MIN_PER_CLUSTER}
        ) USING (track_id) ORDER BY track_id
        """
    ).to_arrow_table()
    known = connection.sql(
        f"""
        SELECT embedding FROM embeddings SEMI JOIN (
            SELECT track_id FROM tracks WHERE label IS NOT NULL ORDER BY hash(track_id) LIMIT {_KNOWN_SAMPLE}
        ) USING (track_id) ORDER BY track_id
        """
    ).to_arrow_table()
    columns = embedding_matrix(sample["embedding"]), sample["cluster"].to_numpy(), sample["score"].to_numpy()
    return [entry.cluster for entry in rank_clusters(*columns, embedding_matrix(known["embedding"]))]


def rank_clusters(
    embeddings: np.ndarray, cluster: np.ndarray, quality: np.ndarray | None = None, known: np.ndarray | None = None
) -> list[RankedCluster]:
    """The clusters, best first. `quality` is each track's score; `known` holds embeddings of recognised tracks.

    Interest is the product of how alike the members are, how unlike the known tracks, how good, and how many.
    """
    groups = rows_by_label(cluster)
    if not groups:
        return []
    crowd = embeddings[sample_rows(len(embeddings), _CROWD)]
    recognised = crowd[:0] if known is None or not len(known) else known[sample_rows(len(known), _CROWD)]
    centre = np.concatenate([crowd, recognised]).mean(axis=0, dtype=np.float64)
    recognised = directions(recognised, centre)
    weights = np.ones(len(cluster)) if quality is None else quality_weights(quality)
    ranked = []
    for label, rows in groups.items():
        members = directions(embeddings[rows[sample_rows(len(rows), _MEMBERS)]], centre)
        support = len(rows) / (len(rows) + _HALF_SUPPORT)
        interest = _coherence(members) * _novelty(members, recognised) * weights[rows].mean() * support
        ranked.append(RankedCluster(label, len(rows), round(float(interest), 4)))
    return sorted(ranked, key=lambda entry: (-entry.interest, entry.cluster))


def quality_weights(quality: np.ndarray) -> np.ndarray:
    """A factor up to 1 for each track, by the rank of its score, so that the score's own scale does not matter."""
    scores = np.nan_to_num(quality)
    share = np.searchsorted(np.sort(scores), scores, side="right") / len(scores)
    return _LEAST_QUALITY + (1 - _LEAST_QUALITY) * share


def _coherence(members: np.ndarray) -> float:
    """The mean cosine between two members."""
    pairs = len(members) * (len(members) - 1)
    total = np.square(members.sum(axis=0)).sum() - np.square(members).sum()
    return float(np.clip(total / pairs, 0, 1)) if pairs else 0.0


def _novelty(members: np.ndarray, recognised: np.ndarray) -> float:
    """Near 0 for the parts and misses of a known class, and 1 for what resembles none."""
    if not len(recognised):
        return 1.0
    return min(1.0, float(np.median(find_neighbours(members, _NEIGHBOURS, recognised).distances)))
