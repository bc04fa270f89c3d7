"""Which views the models see."""

from collections.abc import Container
from itertools import pairwise

import numpy as np

from trackmine.mining.preprocessing import tick
from trackmine.schemas.recordings import Span
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.tracking.views import Scene, View

BRISK = 0.02  # of the image's width a second, in mean flow: from here on the view changes at the full rate
STILL_RATE = 0.5


def on_oracle_grid(view: View, before: View | None, settings: MiningSettings) -> bool:
    """Whether a view is the first of its period. The periods are the sequence's, whatever the shards are."""
    return before is None or tick(view.time, settings.oracle_seconds) != tick(before.time, settings.oracle_seconds)


def lone_keyframe(scene: Scene, keyframe_times: Container[float], span: Span, settings: MiningSettings) -> View | None:
    """The middle of a scene so short that no period starts in it, if that is this shard's to see."""
    if any(view.time in keyframe_times for view in scene) or any(
        on_oracle_grid(b, a, settings) for a, b in pairwise(scene)
    ):
        return None
    middle = scene[len(scene) // 2]
    return middle if span.owns(middle.time) else None


def proposal_keyframes(scene: Scene, keyframes: list[View], span: Span, settings: MiningSettings) -> list[View]:
    """Some of the oracle's keyframes, evenly spread on a clock that runs slower while the view stands still."""
    if not keyframes:
        return []
    owned = [view for view in scene if span.owns(view.time)]
    times = np.array([view.time for view in owned])
    steps = np.diff(times)
    changes = np.array([_change(view) for view in owned[:-1]])
    clock = np.concatenate([[0], np.cumsum(np.clip(changes / BRISK, STILL_RATE * steps, steps))])
    count = max(1, round(clock[-1] / settings.proposal_seconds))
    elapsed = np.interp([view.time for view in keyframes], times, clock)
    wanted = (np.arange(count) + 0.5) * clock[-1] / count
    return [keyframes[index] for index in np.unique(np.abs(elapsed - wanted[:, None]).argmin(1))]


def _change(view: View) -> float:
    if view.forward is None:
        return 0.0
    return float(np.linalg.norm(view.forward.offsets[::8, ::8], axis=-1).mean()) / view.small.shape[1]
