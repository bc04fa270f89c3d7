"""HDBSCAN over a neighbour graph, which costs n log n once the neighbours are known."""

from typing import Literal

import numpy as np
from hdbscan import HDBSCAN
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from trackmine.discovery.neighbours import find_neighbours

_FEWEST_LINKS = 30
# The shortest link, as a share of the longest. A sparse graph has no link of length 0, and in rounding noise the
# copies of one vector would seem to form clusters.
_RESOLUTION = 1e-3
# Many mutual reachabilities are equal. The shorter link then goes first, and not the one that a sort happens to pick.
_TIE_BREAK = 1e-9


def hdbscan_labels(
    points: np.ndarray, min_cluster_size: int, min_samples: int, selection: Literal["eom", "leaf"] = "eom"
) -> np.ndarray:
    """Give each point's cluster, or -1 for noise. Parameters are those of the hdbscan package."""
    if len(points) < 2 * min_cluster_size:
        return np.full(len(points), -1)
    tree = _spanning_tree(points, min_samples)
    # The tree's lengths are already mutual reachabilities, and min_samples=1 leaves them as they are.
    model = HDBSCAN(min_cluster_size, min_samples=1, metric="precomputed", cluster_selection_method=selection)
    return model.fit_predict(sparse.csr_matrix(tree + tree.T))


def _spanning_tree(points: np.ndarray, min_samples: int) -> sparse.csr_array:
    near = find_neighbours(points, max(_FEWEST_LINKS, 2 * min_samples))
    core = near.first(min_samples).distances[:, -1].astype(np.float64)
    reachability = np.maximum(near.distances, np.maximum(core[:, None], core[near.rows]))
    tie_break = _TIE_BREAK * near.distances.astype(np.float64)
    floor = _RESOLUTION * (reachability.max() or 1)
    tree = minimum_spanning_tree(near.links(len(points), np.maximum(reachability, floor) + tie_break))
    # Boruvka's steps join the islands: each takes a short link to another, which at least halves their number.
    while (islands := connected_components(tree, directed=False))[0] > 1:
        starts, ends = _bridges(points, islands[1])
        gaps = np.linalg.norm(points[starts] - points[ends], axis=1)
        lengths = np.maximum.reduce([gaps, core[starts], core[ends], np.full(len(gaps), floor)])
        tree = minimum_spanning_tree(tree + sparse.csr_array((lengths, (starts, ends)), shape=tree.shape))
    return tree


def _bridges(points: np.ndarray, island: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find a link out of each island: from any member to the nearest other point, and back to the nearest member."""
    lengths = np.einsum("ij,ij->i", points, points)
    labels, starts = np.unique(island, return_index=True)
    ends = starts.copy()
    for label in labels:
        inside = np.flatnonzero(island == label)
        squared = lengths - 2 * points @ points[starts[label]]
        squared[inside] = np.inf
        ends[label] = squared.argmin()
        starts[label] = inside[np.linalg.norm(points[inside] - points[ends[label]], axis=1).argmin()]
    return starts, ends
