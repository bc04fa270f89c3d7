from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression

from trackmine.detectors.camera.linear.objective import RunningMean, Samples, averaged_descent, gradient, self_tuned

seeds = st.integers(0, 2**32 - 1)


def problem(seed, scale=1.0):
    random = np.random.default_rng(seed)
    return scale * random.normal(size=5), Samples(random.normal(size=(7, 5))), scale * random.normal(size=5)


def slope(model, features, anchor, pull):
    """Equation 7, a sample at a time."""
    total = pull * (model - anchor)
    for index, row in enumerate(features):
        label = 1 if index == 0 else -1
        total = total - label * row / (1 + np.exp(label * row @ model))
    return total


def descend(model, features, anchor, pull, rate, steps):
    iterates = [model]
    for _ in range(steps):
        iterates.append(iterates[-1] - rate * slope(iterates[-1], features, anchor, pull))
    return np.mean(iterates[1:], 0)


@given(seeds, st.floats(0, 1), st.integers(1, 9))
def test_the_gradient_is_the_slope_of_the_papers_objective(seed, strength, instances):
    model, samples, mean = problem(seed)

    def objective(w):
        labels = np.array([1, -1, -1, -1, -1, -1, -1])
        loss = np.log(1 + np.exp(-labels * (samples.features @ w))).sum()
        return loss + strength * ((w - mean) ** 2).sum() / (2 * instances)

    expected = approx_fprime(model, objective)
    assert gradient(model, samples, mean, strength / instances) == pytest.approx(expected, abs=1e-4)


def test_descent_towards_a_zero_mean_ends_at_ordinary_logistic_regression():
    model, samples, _ = problem(1)
    [found] = averaged_descent(model, samples, np.zeros(5), np.array([0.5]), np.array([0.1]), 5000)
    peer = LogisticRegression(C=2, fit_intercept=False, tol=1e-8).fit(samples.features, samples.labels)
    assert found == pytest.approx(peer.coef_[0], abs=0.01)


@given(seeds, st.lists(st.integers(0, 5), min_size=1, max_size=20).filter(sum))
def test_the_running_mean_is_the_mean_of_every_model_so_far(seed, instances_by_frame):
    frames = [list(np.random.default_rng([seed, i]).normal(size=(n, 3))) for i, n in enumerate(instances_by_frame)]
    mean = RunningMean(np.zeros(3))
    for models in frames:
        mean = mean.including(models)
    assert mean.count == sum(instances_by_frame)
    assert mean.model == pytest.approx(np.mean([model for models in frames for model in models], 0))


@pytest.mark.parametrize(("seed", "scale"), list(product(range(4), (0.001, 0.1, 5))))
def test_the_search_returns_what_the_loops_of_figure_2b_return(seed, scale):
    model, samples, mean = problem(seed, scale)
    best, best_rank = None, np.inf
    for steps, strength, rate in product((1, 10, 100), (1, 0.9, 0.5, 0.1), (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)):
        tentative = descend(model, samples.features, mean, strength / 3, rate, steps)
        rank = 1 + np.argsort(-samples.features @ tentative).tolist().index(0)
        if rank < best_rank:
            best, best_rank = tentative, rank
        if rank == 1:
            break
    assert self_tuned(model, samples, mean, 3) == pytest.approx(best)


def test_a_margin_keeps_the_search_going_until_the_instance_leads_by_it():
    samples = Samples(np.eye(4) * 3)
    leads = [np.diff(samples.features[1::-1] @ self_tuned(np.zeros(4), samples, np.zeros(4), 1, m))[0] for m in (0, 2)]
    assert 0 < leads[0] < 0.01
    assert leads[1] > 2


@pytest.mark.parametrize("seed", range(8))
def test_the_rank_is_taken_among_all_windows_of_the_frame(seed):
    random = np.random.default_rng(seed)
    features = random.normal(size=(40, 300))
    samples, model = Samples(features[:7]), random.normal(0, 0.1, 300)
    for steps, strength, rate in product((1, 10, 100), (1, 0.9, 0.5, 0.1), (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)):
        tentative = descend(model, samples.features, 0, strength, rate, steps)
        if (features @ tentative).argmax() == 0:
            break
    found = self_tuned(model, samples, np.zeros(300), 1, rivals=lambda _: features[1:])
    assert found == pytest.approx(tentative)
