"""The queue of rare finds: tracks of kinds too scarce to form a cluster.

A rare kind is far from the crowd and unlike every large cluster, and yet its few tracks resemble each other.
Junk is far from everything, or has a low score.
"""

from dataclasses import dataclass

import numpy as np

from trackmine.discovery.assignment import Clustering
from trackmine.discovery.neighbours import SHORTEST, Neighbours, directions, find_neighbours, rows_by_label, sample_rows

QUEUE_LENGTH = 1000
_CANDIDATES = 10_000
_SAMPLE = 20_000
# A tiny group has at most this share of the tracks, as a number kept within these bounds.
_TINY_SHARE, _TINY_BOUNDS = 1 / 25, (3, 10)
# The crowd begins at this share of the tracks, and never within a tiny group.
_CROWD_SHARE = 1 / 320
# Novelty is the distance from the crowd, less this share of the mean distance to so many nearest tracks.
_PARTNER_WEIGHT, _PARTNERS = 0.7, 2
# A repeat is nearer to a find than this share of the find's distance from the crowd.
_REPEAT_WITHIN = 0.5
# A tiny group may cling to a large cluster. It is then this many times further from the crowd than a typical track.
_FRINGE = 1.25
_TYPICAL_OF = 1000
_MEMBERS = 100  # of a cluster, that give its centre
_LEAST_UNLIKENESS = 0.05  # so that tracks as typical of a cluster as its members keep their order


@dataclass(frozen=True)
class RareQueue:
    rows: np.ndarray
    """The finds, best first."""
    repeats: list[np.ndarray]
    """For each find, the rows that it stands for, apart from its own."""

    def reordered(self, order: np.ndarray) -> "RareQueue":
        return RareQueue(self.rows[order], [self.repeats[place] for place in order])


def rare_queue(
    embeddings: np.ndarray,
    found: Clustering,
    quality: np.ndarray | None = None,
    known: np.ndarray | None = None,
    junk: np.ndarray | None = None,
) -> RareQueue:
    """Rank outliers and tiny groups, without the tracks that `junk` marks.

    `quality` is each track's score, and `known` holds embeddings of recognised tracks. A table has neither, and is
    ranked by distances alone: an embedding that was trained on classes puts even a rare kind beside one of them.
    """
    junk = np.zeros(len(embeddings), bool) if junk is None else junk
    if len(embeddings) < 2:
        return RareQueue(np.flatnonzero(~junk), [np.arange(0)] * int(np.sum(~junk)))
    ungrouped = (found.cluster < 0) | (np.bincount(found.cluster + 1)[found.cluster + 1] <= tiny_size(len(embeddings)))
    rows = np.lexsort((-found.outlier_score, ~ungrouped))[:_CANDIDATES]
    crowd = _Crowd(embeddings, known)
    points, near = crowd.around(rows)
    typical = np.median(crowd.around(sample_rows(len(embeddings), _TYPICAL_OF))[1].distances[:, -1])

    from_crowd = near.distances[:, -1]
    # A partner may be missing from the sampled crowd, but is then as odd as the track, and so a candidate too.
    partners = (nearby.first(_PARTNERS).distances.mean(axis=1) for nearby in (near, find_neighbours(points, _PARTNERS)))
    novelty = from_crowd - _PARTNER_WEIGHT * np.minimum(*partners)
    if quality is not None:
        novelty = novelty * np.nan_to_num(quality[rows]) * crowd.unlikeness(points, found.cluster)
    order = np.argsort(-novelty, kind="stable")
    eligible = (ungrouped[rows] | (from_crowd > _FRINGE * typical)) & ~junk[rows]
    return _collapse(rows, points, order[eligible[order]], np.maximum(_REPEAT_WITHIN * from_crowd, SHORTEST))


def tiny_size(count: int) -> int:
    """Give the most tracks, of `count`, that a rare kind may have."""
    return int(np.clip(_TINY_SHARE * count, *_TINY_BOUNDS))


class _Crowd:
    """A sample of the tracks, with the recognised ones."""

    def __init__(self, embeddings: np.ndarray, known: np.ndarray | None) -> None:
        self._embeddings, self._sampled = embeddings, sample_rows(len(embeddings), _SAMPLE)
        crowd = embeddings[self._sampled]
        if known is not None and len(known):
            crowd = np.concatenate([crowd, known])
        self._centre = crowd.mean(axis=0, dtype=np.float64)
        self._points = directions(crowd, self._centre)

    def around(self, rows: np.ndarray) -> tuple[np.ndarray, Neighbours]:
        """Give these tracks as points, and their neighbours up to where the crowd begins."""
        points = directions(self._embeddings[rows], self._centre)
        own_rows = np.where(np.isin(rows, self._sampled), np.searchsorted(self._sampled, rows), -1)
        depth = max(tiny_size(len(self._embeddings)), round(_CROWD_SHARE * len(self._points)))
        return points, find_neighbours(points, depth, self._points, own_rows)

    def unlikeness(self, points: np.ndarray, cluster: np.ndarray) -> np.ndarray:
        """Give 1 for a point that is unlike the centre of every large cluster, and near 0 if as like one as a member.

        An odd window is far from all other windows, and still has their direction.
        """
        likeness = np.zeros(len(points))
        for rows in rows_by_label(cluster).values():
            if len(rows) > tiny_size(len(cluster)):
                members = directions(self._embeddings[rows[sample_rows(len(rows), _MEMBERS)]], self._centre)
                centre = members.mean(axis=0)
                likeness = np.maximum(likeness, points @ centre / max(centre @ centre, SHORTEST))
        return np.maximum(1 - likeness, _LEAST_UNLIKENESS)


def _collapse(rows: np.ndarray, points: np.ndarray, order: np.ndarray, radii: np.ndarray) -> RareQueue:
    waiting, lengths = np.isin(np.arange(len(rows)), order), np.einsum("ij,ij->i", points, points)
    finds: list[int] = []
    repeats = []
    for find in order:
        if waiting[find] and len(finds) < QUEUE_LENGTH:
            waiting[find] = False
            squared = lengths + lengths[find] - 2 * points @ points[find]
            alike = np.flatnonzero(waiting & (squared <= radii[find] ** 2))
            waiting[alike] = False
            finds.append(find)
            repeats.append(rows[alike])
    return RareQueue(rows[finds], repeats)
