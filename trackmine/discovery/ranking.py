"""Which clusters are worth a look first."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RankedCluster:
    cluster: int
    size: int
    interest: float
    """From 0 to 1: how worth a look it is."""


def rank_clusters(
    embeddings: np.ndarray, cluster: np.ndarray, quality: np.ndarray | None = None, known: np.ndarray | None = None
) -> list[RankedCluster]:
    """The clusters, best first. `quality` is each track's score; `known` holds embeddings of recognised tracks."""
    sizes = np.bincount(cluster[cluster >= 0])
    return [RankedCluster(int(c), int(sizes[c]), sizes[c] / sizes.max()) for c in np.argsort(-sizes, kind="stable")]
