"""Groups that stand well apart, but are too small to show in a sample."""

from collections.abc import Iterator

import numpy as np

from trackmine.discovery.density import hdbscan_labels
from trackmine.discovery.neighbours import find_neighbours, rows_by_label

# A group ends where the distance from its centre jumps by this factor, with few tracks in between.
_CONTRAST = 1.3
_STRAGGLERS = 0.05
_MIN_SAMPLES = 5


def find_small_groups(
    embeddings: np.ndarray, remote: np.ndarray, min_size: int, max_size: int, clearance: float
) -> Iterator[np.ndarray]:
    """The rows of each group, from its centre outwards. Groups may overlap.

    Dense spots among the `remote` rows are the leads. Each is then checked against every track, since a spot may be
    only the fringe of something large. Other tracks must be at least `clearance` from a group's centre.
    """
    points = np.asarray(embeddings[remote])
    lead_size = max(2, min_size // 2)
    leads = rows_by_label(hdbscan_labels(points, lead_size, min(lead_size, _MIN_SAMPLES), "leaf"))
    # A lone spot is no cluster to HDBSCAN, so the most remote tracks are a lead in any case.
    centres = np.stack([points[rows].mean(axis=0) for rows in (*leads.values(), np.arange(len(points))[:lead_size])])
    near = find_neighbours(centres, max_size, embeddings)
    for distances, rows in zip(near.distances, near.rows, strict=True):
        if size := _size_at_gap(distances, min_size, clearance):
            yield rows[:size]


def _size_at_gap(distances: np.ndarray, min_size: int, clearance: float) -> int:
    """How many of the sorted distances lie before their clearest gap, or 0 if there is none."""
    sizes = np.arange(min_size, len(distances))
    slack = (sizes * _STRAGGLERS).astype(int)
    inner, outer = distances[sizes - 1 - slack], distances[np.minimum(sizes + slack, len(distances) - 1)]
    clear = sizes[(outer > _CONTRAST * inner) & (outer > clearance)]
    return int(clear[np.argmax(distances[clear] - distances[clear - 1])]) if len(clear) else 0
