"""The mean-regularised multi-task objective, and its averaged gradient descent: equations 3 to 8."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit


@dataclass(frozen=True)
class Samples:
    """One instance's mini-batch. The first window is the instance, and the others are negatives."""

    features: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return np.where(np.arange(len(self.features)) == 0, 1, -1).astype(self.features.dtype)


@dataclass(frozen=True)
class RunningMean:
    """The mean of every model that any instance has had: the category's detector."""

    model: np.ndarray
    count: int = 0

    def including(self, models: list[np.ndarray]) -> "RunningMean":
        """Equation 6, in a form that keeps its precision on a long stream."""
        if not models:
            return self
        count = self.count + len(models)
        return RunningMean(self.model + np.sum(np.array(models, np.float64) - self.model, 0) / count, count)


def gradient(model: np.ndarray, samples: Samples, anchor: np.ndarray, pull: float | np.ndarray) -> np.ndarray:
    """Of the logistic loss summed over the samples (3), plus `pull` / 2 times the squared distance to `anchor` (5).

    `pull` is lambda / N, and `anchor` the running mean. Rows of `model` are separate models.
    """
    labels = samples.labels
    return -(labels * expit(-labels * (model @ samples.features.T))) @ samples.features + pull * (model - anchor)


def averaged_descent(
    model: np.ndarray, samples: Samples, anchor: np.ndarray, pulls: np.ndarray, rates: np.ndarray, steps: int
) -> np.ndarray:
    """The mean (8) of the iterates of mini-batch descent (7): a row for each pair of a pull and a learning rate."""
    pull, rate = (column[:, None].astype(model.dtype) for column in (pulls, rates))
    current, total = model, np.zeros((len(rates), len(model)), model.dtype)
    for _ in range(steps):
        current = current - rate * gradient(current, samples, anchor, pull)
        total += current
    return total / steps
