"""Resolves overlapping hypotheses: the best tracks are taken first, and rule out their duplicates."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from trackmine.geometry.boxes import areas, intersections
from trackmine.schemas.settings.mining import TrackingSettings
from trackmine.schemas.tracks import Track
from trackmine.tracking.evidence import visible_span
from trackmine.tracking.wholes import SPECK

DUPLICATE_IOU = 0.5
INSIDE = 0.85  # of a box's area
MAX_CLASHING = 0.6  # of a track's frames
MIN_COVER = 0.4  # of a moving blob's box


class Occupancy:
    """The boxes of the tracks taken so far, at each of a scene's times. `owned` of those are the shard's own."""

    def __init__(self, times: np.ndarray, owned: int, settings: TrackingSettings, dropped: Counter[str]) -> None:
        self._times, self._owned, self._settings, self._dropped = times, owned, settings, dropped
        self._boxes = np.zeros((0, len(times), 4))
        self._classes: list[str] = []
        self.was_full = False
        """A track was refused only for `max_boxes`."""

    def take_known(self, track: Track) -> bool:
        """Take a track unless it lies within, or around, better known tracks of the same class."""
        boxes, frames = self._path(track)
        shared = intersections(self._boxes[:, frames], boxes[frames])
        smaller = np.minimum(areas(self._boxes[:, frames]), areas(boxes[frames]))
        rivals = np.array(self._classes, str) == _main_class(track)
        if _clashes((shared > INSIDE * smaller)[rivals]):
            return self._refuse("known tracks within or around a better one of the same class")
        return self._take(track, boxes)

    def take_unknown(self, track: Track) -> bool:
        """Take a track unless it is a duplicate, or one box too many.

        A thing within another's box is kept, since it may lie on a table or a boat.
        """
        boxes, frames = self._path(track)
        taken, own = areas(self._boxes[:, frames]), areas(boxes[frames])
        shared = intersections(self._boxes[:, frames], boxes[frames])
        if _clashes(shared > DUPLICATE_IOU * (taken + own - shared)):
            return self._refuse("unknown tracks that repeat a better track")
        if not self._has_room(frames):
            self.was_full = True
            return self._refuse("unknown tracks beyond --max-boxes")
        return self._take(track, boxes)

    def explains(self, mover: Track) -> bool:
        """Tell whether a moving blob is mostly made of the objects taken so far: one of them, a limb, or a group."""
        boxes, frames = self._path(mover)
        taken, own = self._boxes[:, frames], boxes[frames]
        covered = (intersections(taken, own) * (areas(own) > SPECK * areas(taken))).sum(0)
        return bool(np.mean(covered > MIN_COVER * areas(own)) > 0.5)

    def _refuse(self, why: str) -> bool:
        self._dropped[why] += 1
        return False

    def _has_room(self, frames: np.ndarray) -> bool:
        """Check the load against `max_boxes`, both where the track is and over all of the shard's own frames."""
        if (most := self._settings.max_boxes) is None:
            return True
        load = (areas(self._boxes) > 0).sum(0)
        return load[frames].mean() < most and load.sum() + frames.sum() <= most * self._owned

    def _path(self, track: Track) -> tuple[np.ndarray, np.ndarray]:
        start, end = visible_span(track, self._settings)
        frames = (self._times >= start) & (self._times <= end)
        return track.boxes_at(self._times) * frames[:, None], frames

    def _take(self, track: Track, boxes: np.ndarray) -> bool:
        self._boxes = np.concatenate([self._boxes, boxes[None]])
        self._classes.append(_main_class(track))
        return True


def select_known(tracks: Sequence[Track], occupancy: Occupancy) -> list[Track]:
    def certainty(track: Track) -> float:
        return -sum(np.log(1.0025 - detection.score) for detection in track.detections)

    return [track for track in sorted(tracks, key=certainty, reverse=True) if occupancy.take_known(track)]


def _clashes(overlaps: np.ndarray) -> bool:
    """Tell from (taken tracks, frames) whether a track is ruled out in most of its frames."""
    return bool(overlaps.any(0).mean() > MAX_CLASHING)


def _main_class(track: Track) -> str:
    classes = max(track.detections, key=lambda detection: detection.score).classes
    return max(classes, key=classes.__getitem__, default="")
