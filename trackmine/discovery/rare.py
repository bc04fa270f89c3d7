"""The queue of rare finds: tracks of kinds too scarce to form a cluster.

A rare kind is far from the crowd, and yet its few tracks resemble each other. Junk is far from everything.
"""

from dataclasses import dataclass

import numpy as np

from trackmine.discovery.assignment import Clustering
from trackmine.discovery.neighbours import directions, find_neighbours, sample_rows
from trackmine.discovery.ranking import quality_weights

QUEUE_LENGTH = 1000
_CANDIDATES = 10_000
_SAMPLE = 20_000
_TINY_GROUP = 10
# The crowd begins at this share of the tracks, or at this many.
_CROWD_SHARE, _LEAST_CROWD = 1 / 320, 8
_PARTNER_WEIGHT = 0.6
# A repeat is nearer to a find than this share of the find's distance from the crowd.
_REPEAT_WITHIN = 0.6
# KMeans and ClusterNet name no outliers, so this share of the tracks stands in.
_ODDEST_SHARE = 0.1


@dataclass(frozen=True)
class RareQueue:
    rows: np.ndarray
    """The finds, best first."""
    repeats: list[np.ndarray]
    """For each find, the rows that it stands for, apart from its own."""


def rare_queue(
    embeddings: np.ndarray, found: Clustering, quality: np.ndarray | None = None, known: np.ndarray | None = None
) -> RareQueue:
    """Rank outliers and tiny groups. `quality` is each track's score; `known` holds embeddings of recognised tracks."""
    candidates = _candidates(found)
    if len(embeddings) < 2 or not len(candidates):
        return RareQueue(candidates, [candidates[:0]] * len(candidates))
    sampled = sample_rows(len(embeddings), _SAMPLE)
    crowd = embeddings[sampled] if known is None or not len(known) else np.concatenate([embeddings[sampled], known])
    centre = crowd.mean(axis=0, dtype=np.float64)
    points = directions(embeddings[candidates], centre)
    own_rows = np.where(np.isin(candidates, sampled), np.searchsorted(sampled, candidates), -1)
    depth = max(_LEAST_CROWD, round(_CROWD_SHARE * len(crowd)))
    near = find_neighbours(points, depth, directions(crowd, centre), own_rows)
    from_crowd, from_partner = near.distances[:, -1], near.distances[:, 0]
    if len(points) > 1:
        from_partner = np.minimum(from_partner, find_neighbours(points, 1).distances[:, 0])
    novelty = from_crowd - _PARTNER_WEIGHT * from_partner
    if quality is not None:
        novelty = novelty * quality_weights(quality)[candidates]
    return _collapse(candidates, points, np.argsort(-novelty, kind="stable"), _REPEAT_WITHIN * from_crowd)


def _candidates(found: Clustering) -> np.ndarray:
    sizes = np.bincount(found.cluster + 1)
    eligible = (found.cluster < 0) | (sizes[found.cluster + 1] <= _TINY_GROUP)
    oddest = np.argsort(-found.outlier_score, kind="stable")
    if not np.any(found.cluster < 0):
        eligible[oddest[: int(_ODDEST_SHARE * len(oddest))]] = True
    return oddest[eligible[oddest]][:_CANDIDATES]


def _collapse(rows: np.ndarray, points: np.ndarray, order: np.ndarray, radii: np.ndarray) -> RareQueue:
    waiting, lengths = np.ones(len(rows), bool), np.einsum("ij,ij->i", points, points)
    finds, repeats = [], []
    for find in order:
        if waiting[find] and len(finds) < QUEUE_LENGTH:
            waiting[find] = False
            squared = lengths + lengths[find] - 2 * points @ points[find]
            alike = np.flatnonzero(waiting & (squared <= radii[find] ** 2))
            waiting[alike] = False
            finds.append(find)
            repeats.append(rows[alike])
    return RareQueue(rows[finds], repeats)
