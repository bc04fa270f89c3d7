"""Mines one shard: from a span of a recording to its tracklets."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.mining.crops import choose_crops, crop_jpeg, decode_jpeg, thumbnail_jpeg
from trackmine.mining.keyframes import lone_keyframe, on_oracle_grid, proposal_keyframes
from trackmine.mining.models import Models
from trackmine.mining.prefetch import prefetch
from trackmine.mining.preprocessing import preprocess, split_scenes
from trackmine.mining.stopwatch import Stopwatch
from trackmine.schemas.recordings import Problem
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import Crop, FrameFacts, Keyframe, Shard, ShardResult, Tracklet
from trackmine.schemas.tracks import Track
from trackmine.sources.read import read_span
from trackmine.sources.source import Frame
from trackmine.tracking.background import find_bonnet, height_zones
from trackmine.tracking.detections import usable
from trackmine.tracking.positions import trajectory
from trackmine.tracking.tracker import SceneTracker, segmented
from trackmine.tracking.views import Scene, View

MIN_STORED_DETECTION = 0.1
PREPROCESSING_SHARE = 0.6  # of a shard's time, for progress


class ShardMiner:
    """`progress` is called often, with the share of the work that is done."""

    def __init__(
        self, shard: Shard, models: Models, settings: MiningSettings, progress: Callable[[float], None]
    ) -> None:
        self._shard, self._models, self._settings, self._progress = shard, models, settings, progress
        self._frames: list[FrameFacts] = []
        self._detections: dict[float, Detections] = {}
        self._keyframes: list[Keyframe] = []
        self.problems: list[Problem] = []
        self.stopwatch = Stopwatch()

    def mine(self) -> ShardResult:
        scenes = split_scenes(self._detect_along(self._preprocess()))
        tracklets = [tracklet for scene in scenes for tracklet in self._mine_scene(scene)]
        stereo = {view.time: view.stereo for scene in scenes for view in scene if view.stereo}
        return ShardResult(
            frames=_with_ground(self._frames, {time: each.ground for time, each in stereo.items()}, self._settings),
            keyframes=self._keyframes,
            tracklets=tracklets,
            pose_times=np.array(list(stereo)),
            poses=np.array([each.pose for each in stereo.values()]),
        )

    def _read(self) -> Iterator[Frame]:
        for item in read_span(self._shard.sequence, self._shard.span):
            if isinstance(item, Problem):
                self.problems.append(item)
                continue
            if self._shard.span.owns(item.time):
                self._frames.append(FrameFacts.model_validate(item, from_attributes=True))
            yield item

    def _preprocess(self) -> Iterator[View]:
        calibration = self._shard.sequence.calibration
        if self._models.on_gpu:
            views = prefetch(preprocess(self._read(), calibration, self._settings))
        else:
            views = preprocess(self.stopwatch.timed("decoding", self._read()), calibration, self._settings)
        return self.stopwatch.timed("flow and stereo", views)

    def _detect_along(self, views: Iterable[View]) -> Iterator[View]:
        """Pass the views on, showing the oracle its keyframes as soon as there is a batch of them."""
        span, before, waiting = self._shard.span, None, list[View]()
        for view in views:
            if waiting and (len(waiting) == self._models.oracle.batch or waiting[0].size != view.size):
                self._detect(waiting)
                waiting = []
            if span.owns(view.time) and on_oracle_grid(view, before, self._settings):
                waiting.append(view)
            self._progress(PREPROCESSING_SHARE * min(1.0, len(self._frames) / span.expected_frames))
            before = view
            yield view
        if waiting:
            self._detect(waiting)

    def _detect(self, views: list[View]) -> None:
        with self.stopwatch.stage("oracle"):
            found = self._models.oracle([view.image for view in views])
        self._detections.update(zip((view.time for view in views), found, strict=True))

    def _mine_scene(self, scene: Scene) -> list[Tracklet]:
        span, settings = self._shard.span, self._settings
        if lone := lone_keyframe(scene, self._detections.keys(), span, settings):
            self._detect([lone])
        keyframes = [view for view in scene if view.time in self._detections]
        if not keyframes:
            return []
        detections = {view.time: self._detections[view.time] for view in keyframes}
        bonnet = find_bonnet(scene, list(detections.values()))
        for view in scene:
            view.ignore = view.ignore | bonnet
        tracker = SceneTracker(scene, span, detections, self._models.oracle.classes, settings)
        proposals = self._propose(tracker, proposal_keyframes(scene, keyframes, span, settings))
        in_overlap = [each for each in tracker.doubtful if not (span.owns(each.times[0]) and span.owns(each.times[-1]))]
        tracklets = [self._tracklet(track, scene, keyframes) for track in tracker.tracks() + in_overlap]
        shown = {crop.time for tracklet in tracklets for crop in tracklet.crops}
        self._keyframes += [self._keyframe(view, proposals.get(view.time), view.time in shown) for view in keyframes]
        return self._embedded(tracklets)

    def _propose(self, tracker: SceneTracker, views: list[View]) -> dict[float, int]:
        counts, batch, span = {}, self._models.segmenter.batch, self._shard.span
        with self.stopwatch.stage("proposals"):
            for start in range(0, len(views), batch):
                some = views[start : start + batch]
                for view, encoded in zip(some, self._models.segmenter([view.image for view in some]), strict=True):
                    counts[view.time] = tracker.propose(view, encoded)
                    passed = sum(frame.time <= view.time for frame in self._frames) / span.expected_frames
                    self._progress(PREPROCESSING_SHARE + 0.3 * min(1.0, passed))
        return counts

    def _tracklet(self, track: Track, scene: Scene, keyframes: list[View]) -> Tracklet:
        track, enlarge = segmented(track, {view.time: view for view in keyframes}), scene[0].enlarge
        crops = [
            Crop(time=view.time, box=box * enlarge, jpeg=crop_jpeg(view, box), embedding=np.zeros(0))
            for view, box in choose_crops(track, keyframes, self._settings)
        ]
        detections = tuple(replace(detection, box=detection.box * enlarge) for detection in track.detections)
        return Tracklet(
            track=replace(track, detections=detections, boxes=track.boxes * enlarge),
            trajectory=trajectory(track, scene),
            crops=crops,
            scene=(scene[0].time, scene[-1].time),
        )

    def _embedded(self, tracklets: list[Tracklet]) -> list[Tracklet]:
        """Crops are embedded as they are stored, so that embedding them again later gives the same vectors."""
        if not tracklets:
            return []
        with self.stopwatch.stage("embeddings"):
            vectors = iter(
                self._models.embedder([decode_jpeg(crop.jpeg) for tracklet in tracklets for crop in tracklet.crops])
            )
        return [
            tracklet.model_copy(
                update={"crops": [crop.model_copy(update={"embedding": next(vectors)}) for crop in tracklet.crops]}
            )
            for tracklet in tracklets
        ]

    def _keyframe(self, view: View, proposals: int | None, shown: bool) -> Keyframe:
        found = usable(self._detections[view.time], view, MIN_STORED_DETECTION)
        whole = np.array([0, 0, *view.full_size])
        ground, overhead = [masks.encode(zone, whole, *view.full_size) for zone in height_zones(view) or ()] or (
            None,
            None,
        )
        return Keyframe(
            time=view.time,
            labels=[self._models.oracle.classes[index] for index in found.probabilities.argmax(1)],
            scores=found.scores,
            boxes=found.boxes * view.enlarge,
            proposals=proposals,
            ground=ground,
            overhead=overhead,
            thumbnail=thumbnail_jpeg(view) if shown else None,
        )


def _with_ground(
    frames: list[FrameFacts], planes: Mapping[float, np.ndarray | None], settings: MiningSettings
) -> list[FrameFacts]:
    """A frame that stereo skipped takes the plane of the nearest that it saw."""

    def plane(time: float) -> np.ndarray | None:
        nearest = min(planes, key=lambda seen: abs(seen - time))
        return planes[nearest] if abs(nearest - time) < 0.75 / settings.tracking_rate else None

    return [frame.model_copy(update={"ground_plane": plane(frame.time)}) for frame in frames] if planes else frames
