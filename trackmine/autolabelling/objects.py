"""Decides which linked detections are objects, and gives each a box on the frames between its detections."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trackmine.geometry.box_tracks import BoxTrack
from trackmine.schemas.tracks import interpolate
from trackmine.tracking.cues import BRIDGED_SECONDS

BEST = 3  # an object's score is the mean of so many of its best detections
NEAR_SECONDS = 0.3  # within which another look at the footage should show the same object


@dataclass(frozen=True)
class FoundObject:
    label: str
    score: float
    track: BoxTrack


@dataclass(frozen=True)
class SequenceClock:
    """The frames of a sequence that are to be labelled, in order."""

    frames: np.ndarray
    times: np.ndarray
    nearest_look: np.ndarray
    """For each, the time of the nearest frame that the detector saw."""


def sure_scores(thresholds: np.ndarray) -> np.ndarray:
    """Give the scores from which a detection needs no other to confirm it: half way from the threshold to 1."""
    return (1 + thresholds) / 2


def visible_stretches(detections: BoxTrack, times: Mapping[int, float], previous: Mapping[int, int]) -> list[BoxTrack]:
    """Cut a track where its object was hidden. Each frame that the detector saw has a time, and a previous one."""
    pairs = pairwise(detections.frames.tolist())
    is_hidden = [previous[last] != first and times[last] - times[first] > BRIDGED_SECONDS for first, last in pairs]
    return [detections[rows] for rows in np.split(np.arange(len(detections)), np.flatnonzero(is_hidden) + 1)]


def trusted_detections(detections: BoxTrack, threshold: float, checked: Collection[int]) -> np.ndarray:
    """Mark the detections of a visible stretch that show an object. `checked` frames had a look beside them.

    A stretch that reaches the threshold on average is trusted whole, so its weak detections fill what would be gaps.
    Of any other, only the parts that reach it are. A lone detection is a flicker, unless it is sure.
    """
    scores = detections.scores
    is_sure = scores >= sure_scores(np.array(threshold))
    if len(scores) == 1 and detections.frames[0] in checked:
        return is_sure
    running = np.convolve(np.pad(scores, 1, "edge"), np.ones(3) / 3, "valid")
    return is_sure | (running >= threshold) | (scores.mean() >= threshold)


def found_object(label: str, detections: BoxTrack, times: np.ndarray, clock: SequenceClock) -> FoundObject | None:
    """Put trusted detections, with their `times`, on the clock's frames. None if they come near none of those."""
    if not len(detections):
        return None
    span = slice(np.searchsorted(clock.nearest_look, times[0]), np.searchsorted(clock.nearest_look, times[-1], "right"))
    looks = clock.nearest_look[span]
    gaps = times[np.searchsorted(times, looks)] - times[np.searchsorted(times, looks, "right") - 1]
    between = BoxTrack.of(clock.frames[span], interpolate(clock.times[span], times, detections.boxes), False)
    track = BoxTrack.join([detections[np.isin(detections.frames, between.frames)], between[gaps <= BRIDGED_SECONDS]])
    return FoundObject(label, float(np.sort(detections.scores)[-BEST:].mean()), track) if len(track) else None
