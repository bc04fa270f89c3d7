"""Chooses the keyframes that a model sees first: the more seldom, the less the picture changes."""

import math
from dataclasses import dataclass, replace
from itertools import compress, pairwise

import cv2
import numpy as np

from trackmine.geometry.boxes import areas, sizes
from trackmine.geometry.flow import warped
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.tracks import Track
from trackmine.tracking.scenes import View

FULL_RATE_FLOW = 0.02  # of the image's width a second, in mean flow: from here on the view changes at the full rate
BETTER = 1.3  # times the error of flow, that standing still must leave for the flow to count
STILL_RATE = 1 / 8
QUIET_RATE = 0.5  # under which the camera is taken to stand
KEYFRAMES_A_PROBE = 4
LARGE_MOVER = 32  # pixels. One so long is shown to the models however badly it was tracked.
ORACLE_SPARE, MIN_SPARE = (
    1.2,
    2,
)  # further keyframes for each of the grid; and in all, to confirm a short scene's objects
PROPOSER_BUDGET, MAX_PROPOSER_SPARE = 1.5, 3  # working-size frames for each keyframe of the grid; and further keyframes


@dataclass(frozen=True)
class Clock:
    """Time as the picture's changes measure it. It keeps up with real time while the camera moves."""

    times: np.ndarray
    readings: np.ndarray

    @classmethod
    def of(cls, views: list[View]) -> "Clock":
        times = np.array([view.time for view in views])
        steps, changes = np.diff(times), np.array([_change(*pair) for pair in pairwise(views)])
        return cls(times, np.append(0, np.cumsum(np.clip(changes / FULL_RATE_FLOW, STILL_RATE * steps, steps))))

    def spread(self, views: list[View], period: float) -> list[View]:
        """Pick one or more of the views, about a period of this clock apart."""
        count = max(1, round(self.readings[-1] / period))
        elapsed = np.interp([view.time for view in views], self.times, self.readings)
        wanted = (np.arange(count) + 0.5) * self.readings[-1] / count
        return [views[index] for index in np.unique(np.abs(elapsed - wanted[:, None]).argmin(1))]


@dataclass(frozen=True)
class Schedule:
    """What one model may be shown of one scene."""

    keyframes: list[View]
    probes: list[View]
    """The keyframes that it sees in any case."""
    spare: int
    """How many views between the keyframes it may see, where the tracker is in doubt."""
    clock: Clock

    @property
    def stands(self) -> bool:
        """Tell whether the camera stood for most of the scene."""
        return self.is_quiet(self.clock.times[0], self.clock.times[-1])

    def is_quiet(self, start: float, end: float) -> bool:
        """Tell whether the camera stood between two times."""
        first, last = np.interp([start, end], self.clock.times, self.clock.readings)
        return bool(abs(last - first) < QUIET_RATE * abs(end - start))

    def showing(self, movers: list[Track]) -> "Schedule":
        """Add the probes that show the most movers which none shows yet, up to one for every few keyframes."""
        times = np.array([view.time for view in self.keyframes])
        shown = np.array([_shows(track, times) for track in movers], bool).reshape(len(movers), len(times))
        chosen = np.isin(times, [view.time for view in self.probes])
        while chosen.sum() < len(times) / KEYFRAMES_A_PROBE and (unseen := shown[~shown[:, chosen].any(1)]).any():
            chosen[unseen.sum(0).argmax()] = True
        return replace(self, probes=list(compress(self.keyframes, chosen)))


def oracle_schedule(keyframes: list[View], clock: Clock, movers: list[Track], settings: MiningSettings) -> Schedule:
    """Probe the scene now and then, and show the oracle each thing that moves, as far as a few probes allow."""
    regular = clock.spread(keyframes, 2 * settings.oracle_seconds * KEYFRAMES_A_PROBE)
    schedule = Schedule(keyframes, [], max(round(ORACLE_SPARE * len(keyframes)), MIN_SPARE), clock)
    worthy = [each for each in movers if each.detections[0].score >= settings.min_objectness or is_large(each)]
    # Before a camera that stands, any keyframe shows the background, so the movers alone choose.
    if len(regular) == 1 and (chosen := schedule.showing(worthy)).probes:
        return chosen
    return replace(schedule, probes=regular).showing(worthy)


def is_large(mover: Track) -> bool:
    return bool(np.median(sizes(mover.boxes).max(1)) >= LARGE_MOVER)


def proposer_schedule(views: list[View], detected: list[View], clock: Clock, settings: MiningSettings) -> Schedule:
    """Lay keyframes over a span's views. One that the oracle has seen is preferred, for its exact boxes."""
    period, start, length = settings.proposal_seconds, views[0].time, views[-1].time - views[0].time
    count, chosen = max(1, round(length / period)), dict[float, View]()
    for time in start + (np.arange(count) + 0.5) * length / count:
        near = [view for view in detected if abs(view.time - time) <= 0.4 * period]
        nearest = min(near or views, key=lambda view: abs(view.time - time))
        chosen[nearest.time] = nearest
    frames = PROPOSER_BUDGET * settings.working_pixels / math.prod(views[0].size)  # small frames buy more keyframes
    spare = int(min(max(frames - 1, 0), MAX_PROPOSER_SPARE) * len(chosen))
    return Schedule([*chosen.values()], clock.spread([*chosen.values()], period), spare, clock)


def _shows(track: Track, times: np.ndarray) -> np.ndarray:
    """Tell at which times a mover has at least half of its usual area."""
    return np.isin(times, track.times[areas(track.boxes) >= np.median(areas(track.boxes)) / 2])


def _change(view: View, ahead: View) -> float:
    """Give the mean flow to the next view, in widths of the image.

    On a plain or noisy picture flow is arbitrary, so it counts only where it explains more than standing still does.
    """
    if view.forward is None:
        return 0.0
    lengths = np.linalg.norm(view.forward.offsets[::8, ::8], axis=-1) / view.small.shape[1]
    if lengths.mean() <= STILL_RATE * FULL_RATE_FLOW * (ahead.time - view.time):  # the clock runs no slower
        return 0.0
    first, second = (cv2.blur(cv2.cvtColor(each.small, cv2.COLOR_RGB2GRAY), (3, 3)) for each in (view, ahead))
    followed = warped(second, view.forward.offsets)
    still, moved = (cv2.blur(cv2.absdiff(first, each), (15, 15))[::8, ::8] for each in (second, followed))
    return float(np.mean(lengths * (still > BETTER * moved + 1)))
