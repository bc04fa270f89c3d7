"""The generic tracker: one scene's keyframes to its tracks, known and unknown."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.models.proposer import EncodedImage
from trackmine.schemas.recordings import Span
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.tracks import Sighting, Track
from trackmine.tracking.appearance import looks, on_object
from trackmine.tracking.background import within_reach
from trackmine.tracking.labelling import Evidence
from trackmine.tracking.linking import link
from trackmine.tracking.occlusions import flow_rule, motion_rule
from trackmine.tracking.positions import locate
from trackmine.tracking.propagation import carry
from trackmine.tracking.proposals import Proposal, outline, propose
from trackmine.tracking.selection import Occupancy, select_known
from trackmine.tracking.sightings import classes_at, oracle_sightings
from trackmine.tracking.views import Scene, View


class SceneTracker:
    """Tracks what the oracle knows first, so that the proposer need only be asked about the rest."""

    def __init__(
        self,
        scene: Scene,
        span: Span,
        detections: Mapping[float, Detections],
        classes: list[str],
        settings: MiningSettings,
    ) -> None:
        self._scene, self._detections, self._classes, self._settings = scene, detections, classes, settings
        self._views = {view.time: view for view in scene}
        self._keyframe_times = np.array(list(detections))
        self._occupancy = Occupancy(np.array(list(self._views)), sum(map(span.owns, self._views)), settings)
        self._proposals: list[Sighting] = []
        detected = self._track(
            [
                sighting
                for time, found in detections.items()
                for sighting in oracle_sightings(found, classes, self._views[time], settings.min_detection)
            ]
        )
        self._known = select_known([track for track in detected if self._is_known(track)], self._occupancy)
        self.doubtful = [track for track in detected if not self._is_known(track)]
        """What the oracle saw too little of in this scene. A neighbouring shard may have seen more."""

    def propose(self, view: View, encoded: EncodedImage) -> int:
        """Outline the known objects on one keyframe and propose others. Gives the number proposed."""
        settings, time = self._settings, np.array([view.time])
        present = [row for row, track in enumerate(self._known) if _likeness(track, view.time) >= settings.min_likeness]
        boxes = np.array([self._known[row].boxes_at(time)[0] for row in present])
        known = [Proposal(box, mask, 1.0) for box, mask in zip(boxes, outline(encoded, boxes), strict=True)]
        for row, each in zip(present, known, strict=True):
            self._known[row] = _with_mask(self._known[row], view.time, each.mask)
        found = propose(view, encoded, known, settings.prompts, settings.min_proposal)
        boxes = np.array([each.box for each in found]).reshape(-1, 4)
        classes = classes_at(boxes, self._detections[view.time], self._classes)
        sightings = [
            Sighting(
                view.time,
                each.box,
                each.score,
                False,
                votes,
                on_object(look, each.mask),
                locate(view, each.box, each.mask),
                each.mask,
            )
            for each, votes, look in zip(found, classes, looks(view, boxes), strict=True)
        ]
        kept = [sighting for sighting in sightings if within_reach(view, sighting.position)][: settings.max_proposals]
        self._proposals += kept
        return len(kept)

    def tracks(self) -> list[Track]:
        scored = [
            (Evidence.of(track, self._keyframe_times).objectness, track) for track in self._track(self._proposals)
        ]
        good = [
            track
            for score, track in sorted(scored, key=lambda pair: -pair[0])
            if score >= self._settings.min_objectness
        ]
        return self._known + [track for track in good if self._occupancy.take_unknown(track)]

    def _track(self, sightings: list[Sighting]) -> list[Track]:
        poses = {view.time: view.stereo.pose for view in self._scene if view.stereo and view.stereo.pose is not None}
        followed = link(carry(self._scene, sightings, self._settings.carry_seconds), flow_rule(self._settings))
        return link(followed, motion_rule(self._settings, poses))

    def _is_known(self, track: Track) -> bool:
        return Evidence.of(track, self._keyframe_times).verdict(self._settings) is not None


def outlined(track: Track, views: Mapping[float, View]) -> Track:
    """The track with at least one mask."""
    if any(sighting.mask is not None for sighting in track.sightings):
        return track
    best = max(track.sightings, key=lambda sighting: sighting.score)
    return _with_mask(track, best.time, masks.grab_cut(views[best.time].image, best.box))


def _likeness(track: Track, time: float) -> float:
    return float(track.likeness[track.times == time].max(initial=0))


def _with_mask(track: Track, time: float, mask: np.ndarray) -> Track:
    """Give the mask to the sighting that is nearest in time, unless it has one from its own frame."""
    nearest = min(track.sightings, key=lambda sighting: abs(sighting.time - time))
    if not mask.any() or (nearest.mask is not None and nearest.time != time):
        return track
    return replace(
        track, sightings=tuple(replace(each, mask=mask) if each is nearest else each for each in track.sightings)
    )
