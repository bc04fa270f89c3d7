"""Nearest neighbours, and the graph that they make."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import faiss
import numpy as np
from scipy import sparse

BATCH_ROWS = 32_768
_BLOCK_ROWS = 1024
_CENTRE_SAMPLE = 10_000
_MOST_THREADS = 32  # OpenBLAS has buffers for only so many callers at once
# Between unit vectors in float32, a shorter distance is rounding noise.
SHORTEST = 2e-3
# A small group's members run out of neighbours in it. The next are across a gap, if they are this many times further
# than the few nearest, and than a typical track's.
_GAP, _NEAREST = 2, 3


@dataclass(frozen=True)
class Neighbours:
    """For each of n tracks, its k nearest others, nearest first. Both arrays are (n, k)."""

    distances: np.ndarray
    rows: np.ndarray

    def first(self, count: int) -> "Neighbours":
        return Neighbours(self.distances[:, :count], self.rows[:, :count])

    @property
    def core_distance(self) -> np.ndarray:
        """HDBSCAN's core distance: the distance to each track's middle neighbour."""
        return np.maximum(self.distances[:, (self.rows.shape[1] - 1) // 2], SHORTEST)

    def votes(self, columns: int, typical_core_distance: float) -> sparse.csr_array:
        """Weigh the links so that each row sums to 1: nearer neighbours more, and those across a gap not at all."""
        limit = _GAP * np.maximum(self.first(_NEAREST).distances[:, -1:], typical_core_distance)
        weights = (self.distances <= limit) / np.arange(2, self.rows.shape[1] + 2, dtype=np.float32)
        return self.links(columns, weights / weights.sum(axis=1, keepdims=True))

    def links(self, columns: int, weights: np.ndarray) -> sparse.csr_array:
        """Build the (n, columns) matrix with a weight for each neighbour."""
        count, width = self.rows.shape
        starts = np.arange(count + 1) * width
        return sparse.csr_array((weights.flatten(), self.rows.flatten(), starts), shape=(count, columns))


def find_neighbours(
    points: np.ndarray, count: int, among: np.ndarray | None = None, own_rows: np.ndarray | None = None
) -> Neighbours:
    """Find each point's nearest others, exactly. With `among`, `own_rows` says where each point is in it, or -1."""
    if among is None:
        return _remeasured(points, find_neighbours(points, count, points, np.arange(len(points))).rows)
    count = min(count, len(among) - (own_rows is not None))
    squared, rows = _search(points, among, count + (own_rows is not None))
    if own_rows is not None:
        # A point is not always the first of its own results: it may have copies.
        others = np.argsort(rows == own_rows[:, None], axis=1, kind="stable")[:, :count]
        squared, rows = np.take_along_axis(squared, others, 1), np.take_along_axis(rows, others, 1)
    return Neighbours(np.sqrt(np.maximum(squared, 0)), rows)


def _search(points: np.ndarray, among: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Search fixed blocks, each on one thread, since faiss's own threads round differently on other machines."""
    blocks = np.split(points, range(_BLOCK_ROWS, len(points), _BLOCK_ROWS))
    threads = min(faiss.omp_get_max_threads(), _MOST_THREADS)
    with ThreadPoolExecutor(threads, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool:
        squared, rows = zip(*pool.map(lambda block: faiss.knn(block, among, count), blocks), strict=True)
    return np.concatenate(squared), np.concatenate(rows)


def _remeasured(points: np.ndarray, rows: np.ndarray) -> Neighbours:
    """Measure the distances again: faiss subtracts large products, which blurs the short ones that HDBSCAN needs."""
    rows = np.sort(rows, axis=1)
    distances = np.stack([np.linalg.norm(points[column] - points, axis=1) for column in rows.T], axis=1)
    order = np.argsort(distances, axis=1, kind="stable")
    return Neighbours(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1))


def directions(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Centre and normalise embeddings. What all tracks share drops out, and so does the embedding's scale."""
    offsets = np.asarray(embeddings, np.float64) - centre
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    return (offsets / np.where(lengths > 0, lengths, 1)).astype(np.float32)


class CentredEmbeddings:
    """The `directions` of many embeddings from their mean, without a copy of them."""

    def __init__(self, embeddings: np.ndarray) -> None:
        self._embeddings = embeddings
        self._centre = embeddings[sample_rows(len(embeddings), _CENTRE_SAMPLE)].mean(axis=0, dtype=np.float64)
        centre, self._lengths = self._centre.astype(np.float32), np.empty(len(embeddings), np.float32)
        for start in range(0, len(embeddings), _BLOCK_ROWS):
            offsets = embeddings[start : start + _BLOCK_ROWS] - centre
            self._lengths[start : start + _BLOCK_ROWS] = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))

    def directions(self, embeddings: np.ndarray) -> np.ndarray:
        return directions(embeddings, self._centre)

    def dot(self, vector: np.ndarray) -> np.ndarray:
        """Give each track's direction times `vector`."""
        products = self._embeddings @ vector.astype(np.float32) - self._centre @ vector
        return np.divide(products, self._lengths, out=np.zeros(len(products)), where=self._lengths > 0)


def sample_rows(count: int, limit: int, seed: int = 0) -> np.ndarray:
    """Draw at most `limit` of `count` rows, in order."""
    return np.sort(np.random.default_rng(seed).choice(count, min(count, limit), replace=False))


def batches(count: int) -> Iterator[slice]:
    return (slice(start, min(start + BATCH_ROWS, count)) for start in range(0, count, BATCH_ROWS))


def rows_by_label(labels: np.ndarray) -> dict[int, np.ndarray]:
    """Group the rows of each label from 0 up."""
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return {int(label): rows for label, rows in zip(found, np.split(order, starts[1:]), strict=False) if label >= 0}
