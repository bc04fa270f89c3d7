"""From embeddings to clusters."""

from dataclasses import dataclass

import numpy as np

from trackmine.schemas.settings.discovery import ClusterSettings


@dataclass(frozen=True)
class Clustering:
    """One entry a track."""

    cluster: np.ndarray
    nearest_cluster: np.ndarray
    outlier_score: np.ndarray


def cluster_embeddings(embeddings: np.ndarray, settings: ClusterSettings) -> Clustering:
    from sklearn.cluster import HDBSCAN

    none = np.full(len(embeddings), -1, np.int32)
    if len(embeddings) < 2 * settings.min_cluster_size:
        return Clustering(none, none, np.zeros(len(none), np.float32))
    labels = HDBSCAN(settings.min_cluster_size, min_samples=3, copy=True).fit_predict(embeddings).astype(np.int32)
    if labels.max() < 0:
        return Clustering(none, none, np.zeros(len(none), np.float32))
    centres = np.stack([embeddings[labels == label].mean(0) for label in range(labels.max() + 1)])
    distances = np.linalg.norm(embeddings[:, None] - centres, axis=2)
    return Clustering(labels, np.where(labels < 0, distances.argmin(1), labels).astype(np.int32), distances.min(1))
