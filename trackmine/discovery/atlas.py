"""Coordinates for a 2D map of the tracks."""

import numpy as np


def map_tracks(embeddings: np.ndarray, cluster: np.ndarray, limit: int = 3000) -> tuple[np.ndarray, np.ndarray]:
    """The rows of at most `limit` tracks, from every cluster, and their (n, 2) places in the unit square."""
    rows = np.sort(np.random.default_rng(0).permutation(len(cluster))[:limit])
    if len(rows) < 3:
        return rows, np.full((len(rows), 2), 0.5, np.float32)
    centred = embeddings[rows] - embeddings[rows].mean(0)
    places = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    return rows, (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
