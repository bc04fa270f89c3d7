"""Figure 2b: the gentlest update after which an instance's detector ranks that instance first."""

from itertools import product

import numpy as np

from trackmine.self_learning.objective import Samples, averaged_descent

STEPS = (1, 10, 100)
LAMBDAS = (1.0, 0.9, 0.5, 0.1)
RATES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


def self_tuned(
    model: np.ndarray, samples: Samples, anchor: np.ndarray, instances: int, margin: float = 0.0
) -> np.ndarray:
    """The first update, in the paper's order, that gives rank 1; failing that, the first with the best rank.

    The rank is taken among the samples, which are the detector's best windows in this frame. A negative counts as
    ranked above the instance unless it trails by `margin`.
    """
    lambdas, rates = np.array(list(product(LAMBDAS, RATES))).T
    best, best_rank = model, np.inf
    for steps in STEPS:
        tentative = averaged_descent(model, samples, anchor, lambdas / instances, rates, steps)
        scores = tentative @ samples.features.T
        ranks = 1 + (scores[:, 1:] >= scores[:, :1] - margin).sum(1)
        if ranks.min() < best_rank:
            best, best_rank = tentative[ranks.argmin()], ranks.min()
        if best_rank == 1:
            break
    return best
