"""From embeddings to clusters, at any number of tracks.

A bounded sample is clustered at a grain that follows its size, so that the groups are the same however many tracks
there are. All tracks are then assigned in batches, and searched for groups too small for the sample to show.
"""

import math

import numpy as np

from trackmine.discovery.assignment import Clustering, Sample, assign
from trackmine.discovery.baselines import clusternet, kmeans, plain_hdbscan
from trackmine.discovery.modes import find_modes
from trackmine.discovery.neighbours import rows_by_label, sample_rows
from trackmine.discovery.small_groups import find_small_groups
from trackmine.schemas.settings.discovery import ClusterSettings

# The smallest cluster has the square root of the number of tracks over this divisor, within these bounds.
_ROOT_DIVISOR, _SMALLEST, _LARGEST_MINIMUM = 7, 4, 75
# A sample this large has shown most kinds. More tracks are mostly the same objects again, whose copies would pass for
# clusters, so from here a density is estimated from ever more neighbours.
_AMPLE = 8000
# In a smaller sample, a track's neighbours reach further, and even unlike groups share links.
_AFFINITY_RANGE, _AFFINITY_POWER = (0.05, 0.14), 0.2
# In so few dimensions, as UMAP leaves them, there is nothing to denoise, and the parts of one group hardly touch.
_FLAT = 5
# Small groups are sought up to this many times the size that the sample can resolve.
_OVERLAP = 4


def min_cluster_size(count: int, settings: ClusterSettings) -> int:
    """The fewest of `count` tracks that make a cluster."""
    return settings.min_cluster_size or min(max(_SMALLEST, round(math.sqrt(count) / _ROOT_DIVISOR)), _LARGEST_MINIMUM)


def cluster_embeddings(embeddings: np.ndarray, settings: ClusterSettings) -> Clustering:
    """Cluster (n, d) finite float32 vectors, which may be mapped from a file. The largest cluster is number 0."""
    count = len(embeddings)
    rows = sample_rows(count, settings.sample_size, settings.seed)
    if count < min_cluster_size(count, settings):
        return Clustering.all_outliers(count)
    method = {"hdbscan": _hdbscan, "kmeans": kmeans, "clusternet": clusternet}[settings.method]
    return _numbered_by_size(method(embeddings, rows, settings))


def _hdbscan(embeddings: np.ndarray, rows: np.ndarray, settings: ClusterSettings) -> Clustering:
    min_size, thinning = min_cluster_size(len(embeddings), settings), len(embeddings) / len(rows)
    grain = round(max(_SMALLEST - 1, math.sqrt(len(rows)) / _ROOT_DIVISOR) * max(1, len(rows) / _AMPLE))
    resolved = max(grain, math.ceil(min_size / thinning))
    if not settings.refine or embeddings.shape[1] <= _FLAT:
        return plain_hdbscan(embeddings, rows, min_size if thinning == 1 else resolved)
    sample = Sample.take(embeddings, rows, 2 * grain)
    membership = find_modes(sample.points, sample.near, resolved, settings.merge_affinity or _affinity(len(rows)))
    found, reaches = assign(embeddings, sample, membership, min_size / thinning)
    if resolved * thinning > min_size:
        remote = np.argsort(-reaches, kind="stable")[: min(settings.sample_size, len(embeddings) // 2)]
        clearance = _typical_radius(embeddings[rows], found.nearest_cluster[rows])
        largest = round(_OVERLAP * resolved * thinning)
        for group in find_small_groups(embeddings, remote, min_size, largest, clearance):
            _add_cluster(found, group)
    return found


def _affinity(count: int) -> float:
    return float(np.clip(_AFFINITY_RANGE[0] * (_AMPLE / count) ** _AFFINITY_POWER, *_AFFINITY_RANGE))


def _typical_radius(points: np.ndarray, labels: np.ndarray) -> float:
    groups = [points[rows] for rows in rows_by_label(labels).values()] or [points]
    return float(np.median(np.concatenate([np.linalg.norm(group - group.mean(axis=0), axis=1) for group in groups])))


def _add_cluster(found: Clustering, group: np.ndarray) -> None:
    """Make a cluster of `group`, whose rows run from its centre outwards, unless it is most of one already."""
    held, counts = np.unique(found.cluster[group], return_counts=True)
    if any(2 * count > np.sum(found.cluster == old) for old, count in zip(held, counts, strict=True) if old >= 0):
        return
    found.cluster[group] = found.nearest_cluster[group] = found.nearest_cluster.max() + 1
    found.outlier_score[group] = np.linspace(0, np.median(np.minimum(found.outlier_score, 1)), len(group))


def _numbered_by_size(found: Clustering) -> Clustering:
    sizes = np.bincount(found.cluster[found.cluster >= 0], minlength=found.nearest_cluster.max() + 1)
    number = np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1).astype(np.int32)
    return Clustering(number[found.cluster], number[found.nearest_cluster], found.outlier_score)
