"""Giving every track a cluster, by the vote of its neighbours in a clustered sample."""

from dataclasses import dataclass

import numpy as np

from trackmine.discovery.neighbours import Neighbours, batches, directions, find_neighbours, rows_by_label

# A member has at least this share of the vote, and a core distance within Tukey's fence for its cluster.
_MAJORITY = 0.5
# In many dimensions all core distances are much alike, and that fence alone would be too tight.
_LEAST_FENCE = 1.25
# A member's uncertainty is the vote against it, plus these shares of its relative core distance and of the mean vote
# against its cluster's members.
_DISTANCE_WEIGHT = 0.2
_IMPURITY_WEIGHT = 1.0
# Decides between clusters for a track that none of them has a vote from.
_TIE_BREAK = 1e-4
# The mean lies inside a dominant group, whose directions from it fill the sphere. In fewer dimensions than this, that
# has gaps enough to be cut up, so directions are taken from a point off the embeddings' space, one spread away.
_NARROW = 64


@dataclass(frozen=True)
class Clustering:
    """One entry a track, as in the clusters table."""

    cluster: np.ndarray
    nearest_cluster: np.ndarray
    outlier_score: np.ndarray

    @classmethod
    def all_outliers(cls, count: int) -> "Clustering":
        return cls(np.full(count, -1, np.int32), np.full(count, -1, np.int32), np.ones(count, np.float32))


@dataclass(frozen=True)
class ClusteredSample:
    """The tracks that are clustered at once."""

    rows: np.ndarray
    centre: np.ndarray
    """From which directions are taken. It has one more dimension than narrow embeddings."""
    points: np.ndarray
    near: Neighbours

    @classmethod
    def take(cls, embeddings: np.ndarray, rows: np.ndarray, neighbours: int) -> "ClusteredSample":
        centre = embeddings[rows].mean(axis=0, dtype=np.float64)
        if len(centre) < _NARROW:
            centre = np.append(centre, np.sqrt(embeddings[rows].var(axis=0, dtype=np.float64).sum()))
        points = _seen_from(centre, embeddings[rows])
        return cls(rows, centre, points, find_neighbours(points, neighbours))


def _seen_from(centre: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    return directions(np.pad(embeddings, ((0, 0), (0, len(centre) - embeddings.shape[1]))), centre)


def assign(
    embeddings: np.ndarray, sample: ClusteredSample, membership: np.ndarray, fewest_members: float
) -> tuple[Clustering, np.ndarray]:
    """Give every track's cluster, and its core distance.

    Groups with under `fewest_members` in the sample are dissolved.
    Members score under 1, by their uncertainty. Outliers score 1 plus their core distance over the median.
    """
    typical = float(np.median(sample.near.core_distance))
    kept, fence, impurity = _describe(sample, membership, fewest_members, typical)
    centres = (membership.T @ sample.points / membership.sum(axis=0)[:, None])[kept]
    membership = membership[:, kept]

    count = len(embeddings)
    own_rows = np.full(count, -1)
    own_rows[sample.rows] = np.arange(len(sample.rows))
    nearest, member = np.full(count, -1, np.int32), np.zeros(count, bool)
    core, uncertainty = np.empty(count, np.float32), np.zeros(count, np.float32)
    for batch in batches(count):
        points = _seen_from(sample.centre, embeddings[batch])
        near = find_neighbours(points, sample.near.rows.shape[1], sample.points, own_rows[batch])
        core[batch] = near.core_distance
        if len(kept):
            votes = near.votes(len(membership), typical) @ membership
            nearest[batch] = chosen = (votes + _TIE_BREAK * points @ centres.T).argmax(axis=1)
            share = votes.max(axis=1)
            member[batch] = (share >= _MAJORITY) & (core[batch] <= fence[chosen])
            uncertainty[batch] = (
                1 - share + _DISTANCE_WEIGHT * core[batch] / typical + _IMPURITY_WEIGHT * impurity[chosen]
            )
    score = np.where(member, uncertainty / (1 + uncertainty), 1 + core / typical).astype(np.float32)
    return Clustering(np.where(member, nearest, -1), nearest, score), core


def _describe(
    sample: ClusteredSample, membership: np.ndarray, fewest_members: float, typical: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the groups that keep enough members and, for each, the largest core distance and the impurity."""
    votes = sample.near.votes(len(membership), typical) @ membership
    share, core = votes.max(axis=1), sample.near.core_distance
    kept, fences, impurities = [], [], []
    for group, rows in rows_by_label(votes.argmax(axis=1)).items():
        # The fence is measured on the lower half, which the outliers themselves do not stretch.
        quartile, median = np.percentile(core[rows], [25, 50])
        fence = max(median + 4 * (median - quartile), _LEAST_FENCE * median, typical)
        if np.sum((share[rows] >= _MAJORITY) & (core[rows] <= fence)) >= fewest_members:
            kept.append(group)
            fences.append(fence)
            impurities.append(1 - share[rows].mean())
    return np.array(kept, int), np.array(fences), np.array(impurities)
