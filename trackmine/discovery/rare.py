"""The queue of rare finds: tracks of kinds too scarce to form a cluster."""

import numpy as np


def rare_queue(cluster: np.ndarray, outlier_score: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(cluster < 0)
    return rows[np.argsort(-outlier_score[rows], kind="stable")][:1000]
