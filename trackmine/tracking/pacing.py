"""Lets the footage set a model's pace: it goes back between two keyframes where flow does not explain them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trackmine.geometry.boxes import iou_matrix
from trackmine.schemas.tracks import Track
from trackmine.tracking.views import View

AGREED = 0.85  # the IoU of a propagated box and a detection at which nothing is in doubt
ROUND = 4  # keyframes that are chosen together, so that a GPU can batch them

Keyframes = dict[float, list[Track]]
"""By time, each detection of a keyframe as flow propagated it."""


@dataclass(frozen=True)
class Pace:
    spare: int
    """The most keyframes to add."""
    finest: float
    """Seconds. No gap is made much shorter."""
    sure: float
    """The score from which a detection that flow does not explain raises doubt."""
    min_doubt: float
    """Such objects × seconds², in a gap that is worth another keyframe."""


def bisect(views: list[View], seen: Keyframes, look: Callable[[list[View]], Keyframes], pace: Pace) -> Keyframes:
    """Add some of the views to the keyframes, in the gaps where objects begin, end or stray most."""
    times, seen, budget = np.array([view.time for view in views]), dict(seen), pace.spare
    while budget > 0 and seen:
        middles = {
            int(np.abs(times - (start + end) / 2).argmin()): doubt
            for (start, end), doubt in _doubts(seen, times[0], times[-1], pace.sure).items()
            if doubt >= pace.min_doubt and end - start > 1.5 * pace.finest
        }
        chosen = [index for index in sorted(middles, key=lambda index: -middles[index]) if times[index] not in seen]
        if not (chosen := sorted(chosen[: min(budget, ROUND)])):
            break
        seen |= look([views[index] for index in chosen])
        budget -= len(chosen)
    return dict(sorted(seen.items()))


def _doubts(seen: Keyframes, first: float, last: float, sure: float) -> dict[tuple[float, float], float]:
    """Weigh each gap by the objects that its two ends disagree on, and by its length twice.

    A longer gap has more frames, and each of them strays further.
    """
    times = sorted(seen)
    rates = {
        (start, end): _unexplained(seen[start], seen[end], end, sure)
        + _unexplained(seen[end], seen[start], start, sure)
        for start, end in pairwise(times)
    }
    # The outer gaps have one end only, so they are taken to be like their neighbours.
    inner = list(rates.values()) or [float(sum(track.detections[0].score >= sure for track in seen[times[0]]))]
    rates |= {
        (first - (times[0] - first) / 2, times[0]): inner[0],
        (times[-1], last + (last - times[-1]) / 2): inner[-1],
    }
    return {(start, end): rate * (end - start) ** 2 for (start, end), rate in rates.items()}


def _unexplained(tracks: list[Track], others: list[Track], time: float, sure: float) -> float:
    """Count the sure detections that flow did not take to one of another keyframe's. A near miss counts for less."""
    tracks = [track for track in tracks if track.detections[0].score >= sure]
    arrived = np.array([box for track in tracks for box in track.boxes[track.times == time]]).reshape(-1, 4)
    found = np.array([track.detections[0].box for track in others]).reshape(-1, 4)
    return len(tracks) - float(np.minimum(iou_matrix(arrived, found).max(1, initial=0) / AGREED, 1).sum())
