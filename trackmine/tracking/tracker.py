"""The generic tracker: one scene's keyframes to its tracks, known and unknown."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.models.proposer import EncodedImage
from trackmine.schemas.recordings import Span
from trackmine.schemas.settings.mining import TRUSTED, MiningSettings
from trackmine.schemas.tracks import Detection, Track
from trackmine.tracking.background import within_reach
from trackmine.tracking.detections import oracle_detections, proposal_detections
from trackmine.tracking.labelling import Evidence
from trackmine.tracking.linking import link
from trackmine.tracking.occlusions import flow_rule, motion_rule
from trackmine.tracking.propagation import propagate
from trackmine.tracking.proposals import Proposal, propose, segment_boxes
from trackmine.tracking.selection import Occupancy, select_known
from trackmine.tracking.views import Scene, View


class SceneTracker:
    """Tracks what the oracle knows first, so that the proposer need only be asked about the rest."""

    def __init__(
        self,
        scene: Scene,
        span: Span,
        oracle_output: Mapping[float, Detections],
        classes: list[str],
        settings: MiningSettings,
    ) -> None:
        self._scene, self._oracle_output, self._classes, self._settings = scene, oracle_output, classes, settings
        self._views = {view.time: view for view in scene}
        self._keyframe_times = np.array(list(oracle_output))
        self._occupancy = Occupancy(np.array(list(self._views)), sum(map(span.owns, self._views)), settings)
        self._proposals: list[Detection] = []
        detected = self._track(
            [
                detection
                for time, found in oracle_output.items()
                for detection in oracle_detections(found, classes, self._views[time], settings.min_detection or TRUSTED)
            ]
        )
        self._known = select_known([track for track in detected if self._is_known(track)], self._occupancy)
        self.doubtful = [track for track in detected if not self._is_known(track)]
        """What the oracle saw too little of in this scene. A neighbouring shard may have seen more."""

    def propose(self, view: View, encoded: EncodedImage) -> int:
        """Segment the known objects on one keyframe and propose others. Give the number proposed."""
        settings, time = self._settings, np.array([view.time])
        present = [
            row for row, track in enumerate(self._known) if _similarity(track, view.time) >= settings.min_likeness
        ]
        boxes = np.array([self._known[row].boxes_at(time)[0] for row in present])
        known = [Proposal(box, mask, 1.0) for box, mask in zip(boxes, segment_boxes(encoded, boxes), strict=True)]
        for row, each in zip(present, known, strict=True):
            self._known[row] = _with_mask(self._known[row], view.time, each.mask)
        found = propose(view, encoded, known, settings.prompts, settings.min_proposal)
        detections = proposal_detections(found, self._oracle_output[view.time], self._classes, view)
        kept = [each for each in detections if within_reach(view, each.position)][: settings.max_proposals]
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

    def _track(self, detections: list[Detection]) -> list[Track]:
        poses = {view.time: view.stereo.pose for view in self._scene if view.stereo and view.stereo.pose is not None}
        followed = link(propagate(self._scene, detections, self._settings.carry_seconds), flow_rule(self._settings))
        return link(followed, motion_rule(self._settings, poses))

    def _is_known(self, track: Track) -> bool:
        return Evidence.of(track, self._keyframe_times).label(self._settings) is not None


def segmented(track: Track, views: Mapping[float, View]) -> Track:
    """Give a track at least one mask, by GrabCut if the segmenter never saw it."""
    if any(detection.mask is not None for detection in track.detections):
        return track
    best = max(track.detections, key=lambda detection: detection.score)
    return _with_mask(track, best.time, masks.grab_cut(views[best.time].image, best.box))


def _similarity(track: Track, time: float) -> float:
    return float(track.similarity[track.times == time].max(initial=0))


def _with_mask(track: Track, time: float, mask: np.ndarray) -> Track:
    """Give the mask to the detection that is nearest in time, unless it has one from its own frame."""
    nearest = min(track.detections, key=lambda detection: abs(detection.time - time))
    if not mask.any() or (nearest.mask is not None and nearest.time != time):
        return track
    return replace(
        track, detections=tuple(replace(each, mask=mask) if each is nearest else each for each in track.detections)
    )
