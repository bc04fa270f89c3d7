"""The mean-regularised multi-task objective and its averaged gradient descent (equations 3 to 8), and Figure 2b's
search for the gentlest update after which an instance's detector ranks that instance first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import qr
from scipy.special import expit

STEPS = (1, 10, 100)
LAMBDAS = (1.0, 0.9, 0.5, 0.1)
RATES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
MAX_RUNS = 4  # of the detector over the frame, for one update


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

    def excluding(self, model: np.ndarray, times: int) -> "RunningMean":
        count = self.count - times
        return RunningMean(self.model + (self.model - model) * times / count if count else 0 * self.model, count)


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


Rivals = Callable[[np.ndarray], np.ndarray]
"""Runs a model over the whole frame, and gives the features of its best windows that miss the instance."""


def self_tuned(
    model: np.ndarray,
    samples: Samples,
    anchor: np.ndarray,
    instances: int,
    margin: float = 0.0,
    rivals: Rivals | None = None,
) -> np.ndarray:
    """The first update, in the paper's order, that gives rank 1 in the frame; failing that, the first best one.

    An update that some known windows outrank fails in the whole frame too. So the detector is run only for one that
    passes, and the windows that then outrank the instance become known. Those must trail it by `margin`.
    Without `rivals`, the rank is among the samples.
    """
    instance, known = samples.features[0], samples.features[1:]
    # Descent never leaves the span of these few vectors, so it runs on coordinates there, which is far cheaper.
    basis, coordinates = qr(np.vstack([model, anchor, samples.features]).T, mode="economic", check_finite=False)
    lambdas, rates = np.array(list(product(LAMBDAS, RATES))).T
    problem = coordinates[:, 0], Samples(coordinates[:, 2:].T), coordinates[:, 1], lambdas / instances, rates
    tentative = np.vstack([averaged_descent(*problem, steps) for steps in STEPS])
    for _ in range(MAX_RUNS):
        shortfalls = margin - tentative @ ((instance - known) @ basis).T
        # Counting would rate an update that nearly reaches the margin no higher than one that does nothing.
        faults = (shortfalls.clip(0) if margin else shortfalls >= 0).sum(1)
        chosen = basis @ tentative[faults.argmin()]
        found = rivals(chosen) if rivals and faults.min() == 0 else known[:0]
        if not (ahead := (instance - found) @ chosen <= 0).any():
            break
        known = np.vstack([known, found[ahead]])
    return chosen
