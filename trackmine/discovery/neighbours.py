"""Nearest neighbours, and the graph that they make."""

from collections.abc import Iterator
from dataclasses import dataclass

import faiss
import numpy as np
from scipy import sparse

BATCH_ROWS = 32_768
# Between unit vectors in float32, a shorter distance is rounding noise.
SHORTEST = 2e-3


@dataclass(frozen=True)
class Neighbours:
    """For each of n tracks, its k nearest others, nearest first. Both arrays are (n, k)."""

    distances: np.ndarray
    rows: np.ndarray

    def first(self, count: int) -> "Neighbours":
        return Neighbours(self.distances[:, :count], self.rows[:, :count])

    def links(self, columns: int, weights: np.ndarray | None = None) -> sparse.csr_array:
        """The (n, columns) matrix of links. By default a row sums to 1, and nearer neighbours weigh more."""
        count, width = self.rows.shape
        if weights is None:
            falling = 1 / np.arange(2, width + 2, dtype=np.float32)
            weights = np.tile(falling / falling.sum(), count)
        starts = np.arange(count + 1) * width
        return sparse.csr_array((weights.flatten(), self.rows.flatten(), starts), shape=(count, columns))


def find_neighbours(
    points: np.ndarray, count: int, among: np.ndarray | None = None, own_rows: np.ndarray | None = None
) -> Neighbours:
    """Each point's nearest others, exactly. With `among`, `own_rows` says where each point is in it, or -1."""
    if among is None:
        among, own_rows = points, np.arange(len(points))
    count = min(count, len(among) - (own_rows is not None))
    squared, rows = faiss.knn(points, among, count + (own_rows is not None))
    if own_rows is not None:
        # A point is not always the first of its own results: it may have copies.
        others = np.argsort(rows == own_rows[:, None], axis=1, kind="stable")[:, :count]
        squared, rows = np.take_along_axis(squared, others, 1), np.take_along_axis(rows, others, 1)
    return Neighbours(np.sqrt(np.maximum(squared, 0)), rows)


def directions(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Unit vectors from `centre`. What all tracks share drops out, and so does the scale of the embedding."""
    offsets = np.asarray(embeddings, np.float64) - centre
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    return (offsets / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def sample_rows(count: int, limit: int, seed: int = 0) -> np.ndarray:
    """At most `limit` of `count` rows, in order."""
    return np.sort(np.random.default_rng(seed).choice(count, min(count, limit), replace=False))


def batches(count: int) -> Iterator[slice]:
    return (slice(start, min(start + BATCH_ROWS, count)) for start in range(0, count, BATCH_ROWS))


def rows_by_label(labels: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each label from 0 up."""
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return {int(label): rows for label, rows in zip(found, np.split(order, starts[1:]), strict=False) if label >= 0}
