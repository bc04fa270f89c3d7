"""Coordinates for a 2D map of the tracks."""

import numpy as np

from trackmine.discovery.neighbours import directions, rows_by_label

_PERPLEXITY = 30
_ITERATIONS = 400
_FEWEST_FOR_TSNE = 10


def map_tracks(embeddings: np.ndarray, cluster: np.ndarray, limit: int = 3000) -> tuple[np.ndarray, np.ndarray]:
    """The rows of at most `limit` tracks, from every cluster, and their (n, 2) places in the unit square."""
    rows = _spread_sample(cluster, limit)
    if len(rows) < 2:
        return rows, np.full((len(rows), 2), 0.5, np.float32)
    places = _lay_out(directions(embeddings[rows], embeddings[rows].mean(axis=0, dtype=np.float64)))
    middle = (places.min(axis=0) + places.max(axis=0)) / 2
    return rows, np.clip(0.5 + (places - middle) / (np.ptp(places, axis=0).max() or 1), 0, 1).astype(np.float32)


def _spread_sample(cluster: np.ndarray, limit: int) -> np.ndarray:
    """Each cluster, and the outliers, by the square root of its size, so that a small one still shows."""
    turn = np.empty(len(cluster))
    for label, rows in rows_by_label(cluster + 1).items():
        turn[rows] = np.random.default_rng(label).permutation(len(rows)) / np.sqrt(len(rows))
    return np.sort(np.argsort(turn, kind="stable")[:limit])


def _lay_out(points: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    axes = np.linalg.svd(points, full_matrices=False)[2][:2]
    flat = np.pad(points @ axes.T, ((0, 0), (0, 2 - len(axes))))
    if len(points) < _FEWEST_FOR_TSNE or not flat[:, 0].std():
        return flat
    # t-SNE expects a start this small.
    start = flat / flat[:, 0].std() * 1e-4
    tsne = TSNE(perplexity=min(_PERPLEXITY, len(points) / 4), max_iter=_ITERATIONS, init=start, angle=0.8)
    with threadpool_limits(1, "openmp"):  # or its sums, and so the map, differ from run to run
        return tsne.fit_transform(points)
