"""How often each view is drawn."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from trackmine.training.runtime.examples import Example
from trackmine.training.runtime.job_folder import JobFolder
from trackmine.training.runtime.mosaics import View, mosaics

MAX_MADE_VIEWS = 5000
DATA_SET_SHARE = 0.3  # of the draws, when a labelled data set is trained on too
_RARE_SHARE = 0.5  # frames of a class that is in fewer than this share of them are drawn more often
_MOSAIC_SHARE = 0.7
_NEW_CLASS_FOCUS = 4.0  # how many times as often a view is drawn if it shows a new class


def draw_chances(examples: Sequence[Example]) -> np.ndarray:
    """Repeat-factor sampling, as for LVIS, so that a class with few tracks is still learnt."""
    from_run = np.array([example.from_run for example in examples])
    labels = [set(example.labels("taught", "rejected")) if example.from_run else set() for example in examples]
    frames = Counter(label for own in labels for label in own)
    rarest = np.array([min((frames[label] for label in own), default=len(examples)) for own in labels])
    weights = from_run * np.sqrt(_RARE_SHARE * from_run.sum() / rarest).clip(min=1)
    if from_run.all():
        return weights / weights.sum()
    return (1 - DATA_SET_SHARE) * weights / weights.sum() + DATA_SET_SHARE * ~from_run / (~from_run).sum()


def with_mosaics(
    views: Sequence[View], chances: np.ndarray, job: JobFolder, draws_each: int
) -> tuple[list[View], np.ndarray]:
    """The views and their chances, with mosaics of the runs' frames added, and the new classes brought forward."""
    spec, ours = job.specification, [example for example in job.examples if example.from_run]
    count = min(MAX_MADE_VIEWS, math.ceil(spec.steps * spec.batch * _MOSAIC_SHARE / draws_each))
    every = [*views, *mosaics(ours, job.images, spec.new, count, spec.seed)]
    weights = np.r_[(1 - _MOSAIC_SHARE) * chances, np.full(count, _MOSAIC_SHARE / count)]
    weights *= [1 if set(spec.new).isdisjoint(view.labels.labels("taught")) else _NEW_CLASS_FOCUS for view in every]
    return every, weights / weights.sum()
