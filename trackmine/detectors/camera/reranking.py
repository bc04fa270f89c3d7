"""Detection by Detections, the paper's baseline after Wang, Hua and Han: no new detector, only a new ranking."""

import numpy as np

from trackmine.detectors.camera.whitening import unit

NEIGHBOURS = 5


def rerank(features: np.ndarray, scores: np.ndarray, seed_features: np.ndarray) -> np.ndarray:
    """New scores for the oracle's detections: the mean of the old score and the likeness to the nearest seeds."""
    likeness = np.sort(unit(features) @ unit(seed_features).T, axis=1)[:, -NEIGHBOURS:].mean(1)
    return (scores + likeness.clip(0)) / 2
