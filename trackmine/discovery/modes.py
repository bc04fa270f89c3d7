"""The groups in a sample of tracks: HDBSCAN's dense cores, grown over the neighbour graph and joined where they touch.

HDBSCAN's own choice between a cluster and its children is all or nothing: a few tracks decide whether every static
object is one cluster or twenty. It is steadier to take all leaves, and join those that the graph cannot tell apart.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from trackmine.discovery.density import hdbscan_labels
from trackmine.discovery.neighbours import Neighbours

_DENOISING_STEPS = 3
_GROWING_STEPS = 25
# Borders are softened by a step of the walk for each so many neighbours. With few, that would wash small groups out.
_NEIGHBOURS_PER_STEP, _MOST_STEPS = 12, 2
# A group with more than this share of its links leading out is a fragment, however thinly they are spread.
_MOST_LEAKAGE = 0.5
# An island of the graph is most likely one kind if its unit vectors have a mean this long. Its parts join more readily.
_COMPACT, _COMPACT_AFFINITY = 0.75, 0.4


def find_modes(points: np.ndarray, near: Neighbours, min_size: int, merge_affinity: float) -> np.ndarray:
    """Estimate how much each point belongs to each group: (n, groups), with rows that sum to 1.

    `near` holds twice as many neighbours as are taken to estimate a density.
    """
    scale = max(1, near.rows.shape[1] // 2)
    denoised = _denoise(points, near.first(max(1, 2 * scale // 3)))
    leaves = hdbscan_labels(denoised, min_size, scale, "leaf")
    if leaves.max() < 0:
        leaves[:] = 0  # the density has a single peak
    directed = near.votes(len(points), float(np.median(near.core_distance)))
    graph = directed + directed.T
    walk = sparse.diags_array(1 / graph.sum(axis=1)) @ graph
    groups = _grow(walk, leaves, points)
    needed = np.full(groups.max() + 1, merge_affinity)
    needed[leaves[(leaves >= 0) & _on_compact_island(graph, points)]] = _COMPACT_AFFINITY * merge_affinity
    membership = _one_hot(_join(graph, groups, needed)).toarray()
    for _ in range(min(near.rows.shape[1] // _NEIGHBOURS_PER_STEP, _MOST_STEPS)):
        membership = walk @ membership
    return membership


def _denoise(points: np.ndarray, near: Neighbours) -> np.ndarray:
    """Average each point with its neighbours, which deepens the valleys between groups."""
    links = near.links(len(points), np.ones_like(near.distances))
    for _ in range(_DENOISING_STEPS):
        points = (points + links @ points) / np.float32(near.rows.shape[1] + 1)
    return points


def _grow(walk: sparse.csr_array, leaves: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Give each noise point the leaf that a random walk from it most likely meets first."""
    noise = np.flatnonzero(leaves < 0)
    seeds = _one_hot(leaves)
    arrive, stay = (walk[noise] @ seeds).toarray(), walk[noise][:, noise]
    chance = arrive
    for _ in range(_GROWING_STEPS):
        chance = arrive + stay @ chance
    stranded = ~chance.any(axis=1)
    chance[stranded] = points[noise[stranded]] @ (seeds.T @ points / seeds.sum(axis=0)[:, None]).T
    grown = leaves.copy()
    grown[noise] = chance.argmax(axis=1)
    return grown


def _on_compact_island(graph: sparse.csr_array, points: np.ndarray) -> np.ndarray:
    island = connected_components(graph > 0, directed=False)[1]
    means = _one_hot(island).T @ points / np.bincount(island)[:, None]
    return np.linalg.norm(means, axis=1)[island] > _COMPACT


def _join(graph: sparse.csr_array, labels: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Join groups, closest first. Affinity is the links between two over the geometric mean of all of theirs."""
    members = _one_hot(labels)
    between = (members.T @ graph @ members).toarray()
    volume = between.sum(axis=1)
    np.fill_diagonal(between, 0)
    joined = np.arange(len(volume))
    while True:
        closest = (between / np.sqrt(volume)).argmax(axis=1)
        affinity = between[np.arange(len(volume)), closest] / np.sqrt(volume * volume[closest])
        due = (affinity >= needed) | (between.sum(axis=1) > _MOST_LEAKAGE * volume)
        if not due.any():
            return np.unique(joined, return_inverse=True)[1][labels]
        gone = np.where(due, affinity, -1).argmax()
        kept = closest[gone]
        joined[joined == gone] = kept
        volume[kept] += volume[gone]
        between[kept] += between[gone]
        between[:, kept] += between[:, gone]
        between[gone] = between[:, gone] = between[kept, kept] = 0


def _one_hot(labels: np.ndarray) -> sparse.csr_array:
    rows = np.flatnonzero(labels >= 0)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, labels[rows])), (len(labels), labels.max() + 1))
