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

    def take_known(self, track: Track) -> bool:
        """Take a track unless it lies within, or around, better known tracks of the same class."""
        boxes, frames = self._path(track)
        shared = intersections(self._boxes[:, frames], boxes[frames])
        smaller = np.minimum(areas(self._boxes[:, frames]), areas(boxes[frames]))
        rivals = np.array(self._classes, str) == _main_class(track)
        return self._take_unless((shared > INSIDE * smaller)[rivals], track, boxes)

    def take_unknown(self, track: Track) -> bool:
        """Take a track unless it is unconfirmed, a duplicate, a part of a known object, or one box too many."""
        boxes, frames = self._path(track)
        taken, own = areas(self._boxes[:, frames]), areas(boxes[frames])
        if frames.sum() < min(MIN_FRAMES, len(frames)) or not self._has_room(frames):
            return False
        shared = intersections(self._boxes[:, frames], boxes[frames])
        duplicate = shared > DUPLICATE_IOU * (taken + own - shared)
        return self._take_unless(
            duplicate | ((self._known[:, None] | (taken < PART_OF * own)) & (shared > INSIDE * own)), track, boxes
        )

    def _has_room(self, frames: np.ndarray) -> bool:
        """Check the load against `max_boxes`, both where the track is and over all of the shard's own frames."""
        load, most = (areas(self._boxes) > 0).sum(0), self._settings.max_boxes
        return load[frames].mean() < most and load.sum() + frames.sum() <= most * self._owned

    def _path(self, track: Track) -> tuple[np.ndarray, np.ndarray]:
        start, end = visible_span(track, self._settings)
        frames = (self._times >= start) & (self._times <= end)
        return track.boxes_at(self._times) * frames[:, None], frames

    def _take_unless(self, clashes: np.ndarray, track: Track, boxes: np.ndarray) -> bool:
        if clashes.any(0).mean() > MAX_CLASHING:
            return False
        self._boxes, self._known = np.concatenate([self._boxes, boxes[None]]), np.append(self._known, track.from_oracle)
        self._classes.append(_main_class(track))
        return True


def select_known(tracks: Sequence[Track], occupancy: Occupancy) -> list[Track]:
    def certainty(track: Track) -> float:
        return -sum(np.log(1.0025 - detection.score) for detection in track.detections)

    return [track for track in sorted(tracks, key=certainty, reverse=True) if occupancy.take_known(track)]


def _main_class(track: Track) -> str:
    classes = max(track.detections, key=lambda detection: detection.score).classes
    return max(classes, key=classes.__getitem__, default="")
