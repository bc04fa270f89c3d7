"""Resolves overlapping hypotheses: the best tracks are taken first, and rule out their duplicates and parts."""

from collections.abc import Sequence

import numpy as np

from trackmine.geometry.boxes import areas, intersections
from trackmine.schemas.settings.mining import TrackingSettings
from trackmine.schemas.tracks import Track
from trackmine.tracking.labelling import visible_span

DUPLICATE_IOU = 0.5
INSIDE = 0.85  # of a box's area
MAX_CLASHING = 0.6  # of a track's frames
PART_OF = 6.0  # a track within a better unknown one is its part, unless that has over so many times its area
MIN_FRAMES = 3  # on which flow must confirm a proposal that was seen once


class Occupancy:
    """The boxes of the tracks taken so far, at each of a scene's times. `owned` of those are the shard's own."""

    def __init__(self, times: np.ndarray, owned: int, settings: TrackingSettings) -> None:
        self._times, self._owned, self._settings = times, owned, settings
        self._boxes = np.zeros((0, len(times), 4))
        self._known = np.zeros(0, bool)
        self._classes: list[str] = []
        self.was_full = False
        """A track was refused only for `max_boxes`."""

    def take_known(self, track: Track) -> bool:
        """Take a track unless it lies within, or around, better known tracks of the same class."""
        boxes, frames = self._path(track)
        shared = intersections(self._boxes[:, frames], boxes[frames])
        smaller = np.minimum(areas(self._boxes[:, frames]), areas(boxes[frames]))
        rivals = np.array(self._classes, str) == _main_class(track)
        return not _clashes((shared > INSIDE * smaller)[rivals]) and self._take(track, boxes)

    def take_unknown(self, track: Track) -> bool:
        """Take a track unless it is unconfirmed, a duplicate, a part of a known object, or one box too many."""
        boxes, frames = self._path(track)
        taken, own = areas(self._boxes[:, frames]), areas(boxes[frames])
        if frames.sum() < min(MIN_FRAMES, len(frames)):
            return False
        shared = intersections(self._boxes[:, frames], boxes[frames])
        duplicate = shared > DUPLICATE_IOU * (taken + own - shared)
        if _clashes(duplicate | ((self._known[:, None] | (taken < PART_OF * own)) & (shared > INSIDE * own))):
            return False
        has_room = self._has_room(frames)
        self.was_full |= not has_room
        return has_room and self._take(track, boxes)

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
        self._boxes, self._known = np.concatenate([self._boxes, boxes[None]]), np.append(self._known, track.from_oracle)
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
