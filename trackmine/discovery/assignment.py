"""Giving every track a cluster, by the vote of its neighbours in a clustered sample."""

from dataclasses import dataclass

import numpy as np

from trackmine.discovery.neighbours import Neighbours, batches, directions, find_neighbours, rows_by_label

# A member has at least this share of the vote, and a reach within Tukey's fence for its cluster.
_MAJORITY = 0.5
# In many dimensions all reaches are much alike, and that fence alone would be too tight.
_LEAST_FENCE = 1.25
# A member's doubt is the vote against it, plus these shares of its relative reach and of its cluster's mean dissent.
_REACH_WEIGHT = 0.2
_BLUR_WEIGHT = 1.0
# Decides between clusters for a track that none of them has a vote from.
_TIE_BREAK = 1e-4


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
class Sample:
    """The tracks that are clustered at once."""

    rows: np.ndarray
    centre: np.ndarray
    points: np.ndarray
    near: Neighbours

    @classmethod
    def take(cls, embeddings: np.ndarray, rows: np.ndarray, neighbours: int) -> "Sample":
        centre = embeddings[rows].mean(axis=0, dtype=np.float64)
        points = directions(embeddings[rows], centre)
        return cls(rows, centre, points, find_neighbours(points, neighbours))


def assign(
    embeddings: np.ndarray, sample: Sample, membership: np.ndarray, fewest_members: float
) -> tuple[Clustering, np.ndarray]:
    """Every track's cluster, and its reach. Groups with under `fewest_members` in the sample are dissolved.

    Members score under 1, by their doubt. Outliers score 1 plus their reach over the median reach.
    """
    typical = float(np.median(sample.near.reach))
    kept, fence, blur = _describe(sample, membership, fewest_members, typical)
    centres = (membership.T @ sample.points / membership.sum(axis=0)[:, None])[kept]
    membership = membership[:, kept]

    count = len(embeddings)
    own_rows = np.full(count, -1)
    own_rows[sample.rows] = np.arange(len(sample.rows))
    nearest, member = np.full(count, -1, np.int32), np.zeros(count, bool)
    reaches, doubt = np.empty(count, np.float32), np.zeros(count, np.float32)
    for batch in batches(count):
        points = directions(embeddings[batch], sample.centre)
        near = find_neighbours(points, sample.near.rows.shape[1], sample.points, own_rows[batch])
        reaches[batch] = near.reach
        if len(kept):
            votes = near.votes(len(membership), typical) @ membership
            nearest[batch] = chosen = (votes + _TIE_BREAK * points @ centres.T).argmax(axis=1)
            share = votes.max(axis=1)
            member[batch] = (share >= _MAJORITY) & (reaches[batch] <= fence[chosen])
            doubt[batch] = 1 - share + _REACH_WEIGHT * reaches[batch] / typical + _BLUR_WEIGHT * blur[chosen]
    score = np.where(member, doubt / (1 + doubt), 1 + reaches / typical).astype(np.float32)
    return Clustering(np.where(member, nearest, -1), nearest, score), reaches


def _describe(
    sample: Sample, membership: np.ndarray, fewest_members: float, typical_reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The groups that keep enough members and, for each, the longest reach of a member and the mean dissent."""
    votes = sample.near.votes(len(membership), typical_reach) @ membership
    share, reaches = votes.max(axis=1), sample.near.reach
    kept, fences, blurs = [], [], []
    for group, rows in rows_by_label(votes.argmax(axis=1)).items():
        # The fence is measured on the lower half, which the outliers themselves do not stretch.
        quartile, median = np.percentile(reaches[rows], [25, 50])
        fence = max(median + 4 * (median - quartile), _LEAST_FENCE * median, typical_reach)
        if np.sum((share[rows] >= _MAJORITY) & (reaches[rows] <= fence)) >= fewest_members:
            kept.append(group)
            fences.append(fence)
            blurs.append(1 - share[rows].mean())
    return np.array(kept, int), np.array(fences), np.array(blurs)
