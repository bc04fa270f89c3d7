"""Decorrelating cells, so that the mean of a few windows is already a detector and one learning rate suits all."""

import numpy as np

SHRINKAGE = 0.05  # of the mean variance, added to each so that faint axes are not blown up


def principal_axes(rows: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weighted centre, the first `count` axes as columns, and the variance along each. Weights sum to 1."""
    centre = weights @ rows
    spread = ((rows - centre) * np.sqrt(weights)[:, None]).astype(np.float32)
    variances, axes = np.linalg.eigh(spread.T @ spread)
    return centre.astype(np.float32), axes[:, ::-1][:, :count], variances[::-1][:count].clip(0)


def unit(cells: np.ndarray) -> np.ndarray:
    return cells / np.sqrt(np.einsum("...c,...c->...", cells, cells) + 1e-6)[..., None]


def fit_whitening(cells: np.ndarray, attention: np.ndarray, channels: int) -> np.ndarray:
    """An affine map, with its offset as the last row, from unit cells to `channels` of unit variance.

    The axes are those that matter where `attention` lies. The centre and the variances are the whole frame's.
    """
    rows = unit(cells).reshape(attention.size, -1)
    axes = principal_axes(rows, attention.ravel() / attention.sum(), channels)[1]
    centre, turn, variances = principal_axes(rows @ axes, np.full(len(rows), 1 / len(rows)), channels)
    scaling = turn / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-6)
    return np.vstack([axes @ scaling, -centre @ scaling]).astype(np.float32)


def whiten(cells: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    rows = unit(cells).reshape(-1, cells.shape[2])
    return (rows @ whitening[:-1] + whitening[-1]).reshape(*cells.shape[:2], -1)
