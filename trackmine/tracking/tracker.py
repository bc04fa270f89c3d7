"""The generic tracker: one scene's keyframes to its tracks, known and unknown."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.geometry.boxes import iou
from trackmine.models.proposer import EncodedImage
from trackmine.schemas.recordings import Span
from trackmine.schemas.settings.mining import TRUSTED, MiningSettings
from trackmine.schemas.tracks import Detection, Track
from trackmine.tracking.detections import oracle_detections, proposal_detections
from trackmine.tracking.evidence import Evidence
from trackmine.tracking.height_zones import within_reach
from trackmine.tracking.leaving import extrapolate_exit
from trackmine.tracking.linking import link
from trackmine.tracking.objectness import Objectness
from trackmine.tracking.occlusions import link_rules
from trackmine.tracking.pacing import Found, Keyframes, Pace, bisect, earn
from trackmine.tracking.propagation import propagate
from trackmine.tracking.proposals import Proposal, propose, segment_boxes
from trackmine.tracking.scenes import Scene, View
from trackmine.tracking.schedule import Schedule, is_large
from trackmine.tracking.selection import Occupancy, select_known

SURE_PROPOSAL = 0.6  # the objectness from which a proposal earns more keyframes, and a mover needs no proposer
SURE_LARGE_MOVER = 0.8  # under that it is often only a piece of its object, which the proposer can find whole
SAME_MOVER = 0.2  # IoU. A moving region is often only a piece of its object.


class SceneTracker:
    """Tracks what moves and what the oracle knows first, so that the proposer need only be asked about the rest."""

    def __init__(
        self,
        scene: Scene,
        span: Span,
        movers: list[Track],
        classes: list[str],
        settings: MiningSettings,
        dropped: Counter[str],
    ) -> None:
        """`dropped` counts what each rule leaves out."""
        self._scene, self._movers, self._classes, self._settings, self._dropped = (
            scene,
            movers,
            classes,
            settings,
            dropped,
        )
        self._owned = [view for view in scene if span.owns(view.time)]
        self._occupancy = Occupancy(np.array([view.time for view in scene]), len(self._owned), settings, dropped)
        self._known: list[Track] = []
        self.doubtful: list[Track] = []
        """What the oracle saw too little of in this scene. A neighbouring shard may have seen more."""
        self.oracle_output: dict[float, Detections] = {}
        self.proposal_counts: dict[float, int] = {}
        self.limits_met: set[str] = set()
        """The settings for whose sake objects were left out."""

    def track_known(self, schedule: Schedule, detect: Callable[[list[View]], list[Detections]]) -> None:
        """Track the oracle's detections."""
        least = self._settings.min_detection or TRUSTED

        def look(views: list[View]) -> Found:
            self.oracle_output |= zip((view.time for view in views), detect(views), strict=True)
            return {v.time: oracle_detections(self.oracle_output[v.time], self._classes, v, least) for v in views}

        pace = Pace(schedule.spare, self._settings.oracle_seconds / 2, sure=0.995, min_doubt=0.6)
        detected = self._follow(*earn(schedule, look, least, min_still=1), look, pace)
        known = [extrapolate_exit(track, self._scene, self._settings) for track in detected if self._is_known(track)]
        self._known = select_known(known, self._occupancy)
        self.doubtful = [track for track in detected if not self._is_known(track)]
        self._dropped["tracks that the oracle saw too seldom or too faintly, for --min-label"] += len(self.doubtful)

    def track_all(
        self, schedule: Schedule, encode: Callable[[list[View]], Iterator[EncodedImage]], objectness: Objectness
    ) -> list[Track]:
        """Give the known tracks, and the unknown ones that move or are proposed."""
        sure, unsure = list[Track](), list[Track]()
        for track in filter(self._is_unexplained, self._movers):
            is_sure = self._evidence(track).objectness >= (SURE_LARGE_MOVER if is_large(track) else SURE_PROPOSAL)
            (sure if is_sure else unsure).append(track)
        schedule = schedule.showing([track for track in unsure if is_large(track)])

        def look(views: list[View]) -> Found:
            pairs = zip(views, encode(views), strict=True)
            found = {view.time: self._propose(view, encoded, sure, objectness) for view, encoded in pairs}
            self.proposal_counts |= {time: len(own) for time, own in found.items()}
            return found

        pace = Pace(schedule.spare, self._settings.proposal_seconds / 4, sure=SURE_PROPOSAL, min_doubt=0.13)
        proposed = self._follow(
            *earn(schedule, look, SURE_PROPOSAL, min_still=0.5, passers=self._known + sure), look, pace
        )
        likely = self._likely(sure + list(filter(self._is_confirmed, proposed)))
        unknown = list(filter(self._occupancy.take_unknown, likely))
        unknown += filter(self._occupancy.take_unknown, filter(self._is_unexplained, self._likely(unsure)))
        self.limits_met |= {"max_boxes"} if self._occupancy.was_full else set()
        return self._known + unknown

    def _likely(self, tracks: list[Track]) -> list[Track]:
        """Keep the unknown tracks that score enough, best first."""
        scored = sorted(((self._evidence(track).objectness, track) for track in tracks), key=lambda pair: -pair[0])
        kept = [track for score, track in scored if score >= self._settings.min_objectness]
        self._dropped["unknown tracks under --min-objectness"] += len(tracks) - len(kept)
        return kept

    def _is_confirmed(self, track: Track) -> bool:
        """A proposal must be found again, if flow takes it to another of the proposer's keyframes.

        One that is seen to move needs no second look, which flow would often miss.
        """
        evidence, first = Evidence.of(track, np.array(list(self.proposal_counts))), track.detections[0]
        moving = np.vstack([np.zeros((0, 4)), *(each.boxes[each.times == first.time] for each in self._movers)])
        refuted = evidence.detections == 1 < evidence.keyframes and iou(moving, first.box).max(initial=0) < SAME_MOVER
        self._dropped["masks that the proposer found once, and not when it looked again"] += refuted
        return not refuted

    def _is_unexplained(self, mover: Track) -> bool:
        explained = self._occupancy.explains(mover)
        self._dropped["moving regions that are made of objects which a model found"] += explained
        return not explained

    def _propose(
        self, view: View, encoded: EncodedImage, movers: list[Track], objectness: Objectness
    ) -> list[Detection]:
        """Segment the known objects on one keyframe, and propose others."""
        settings, time = self._settings, np.array([view.time])
        present = [
            row for row, track in enumerate(self._known) if _similarity(track, view.time) >= settings.min_likeness
        ]
        boxes = np.array([self._known[row].boxes_at(time)[0] for row in present])
        known = [Proposal(box, mask, 1.0) for box, mask in zip(boxes, segment_boxes(encoded, boxes), strict=True)]
        for row, each in zip(present, known, strict=True):
            self._known[row] = _with_mask(self._known[row], view.time, each.mask)
        moving = [
            Proposal(each.boxes_at(time)[0], np.ones((1, 1), bool), 1.0) for each in movers if view.time in each.times
        ]
        found, cut_short = propose(view, encoded, known + moving, objectness, settings, self._dropped)
        detections = proposal_detections(found, view)
        near = [each for each in detections if within_reach(view, each.position)]
        kept = near[: settings.max_proposals]
        self._dropped["masks that stereo puts too far away or too high up"] += len(detections) - len(near)
        self._dropped["masks beyond --max-proposals"] += len(near) - len(kept)
        self.limits_met |= {
            name for name, met in (("prompts", cut_short), ("max_proposals", len(kept) < len(near))) if met
        }
        return kept

    def _follow(self, found: Found, repeated: Found, look: Callable[[list[View]], Found], pace: Pace) -> list[Track]:
        """Propagate detections, look again where that leaves doubt, and link them all."""
        seen = bisect(self._owned, self._propagate(found), lambda views: self._propagate(look(views)), pace, repeated)
        return self._link(seen | self._propagate(repeated))

    def _propagate(self, found: Found) -> Keyframes:
        tracks = propagate(self._scene, [each for own in found.values() for each in own], self._settings.carry_seconds)
        return {time: [track for track in tracks if track.first_seen == time] for time in found}

    def _link(self, seen: Keyframes) -> list[Track]:
        poses = {view.time: view.stereo.pose for view in self._scene if view.stereo and view.stereo.pose is not None}
        return link([track for tracks in seen.values() for track in tracks], *link_rules(self._settings, poses))

    def _evidence(self, track: Track) -> Evidence:
        return Evidence.of(track, np.array(list(self.oracle_output)))

    def _is_known(self, track: Track) -> bool:
        return self._evidence(track).label(self._settings) is not None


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
