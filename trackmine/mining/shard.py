"""Mines one shard, from a span of a recording to its tracklets: preprocess, detect, propose, track, embed."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby

import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.inference.engine import Engine, expect_sizes
from trackmine.inference.weights import fetch_weights
from trackmine.mining.crops import choose_crops, context_jpeg, crop_jpeg, decode_jpeg, thumbnail_jpeg
from trackmine.mining.keyframes import SceneKeyframes, choose_keyframes
from trackmine.mining.oracle import Oracle
from trackmine.mining.preprocessing import preprocess, split_scenes
from trackmine.mining.stopwatch import Stopwatch
from trackmine.models.embedder import Embedder
from trackmine.models.proposer import Segmenter
from trackmine.schemas.recordings import Problem
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import Crop, FrameRecord, Keyframe, MiningJob, Shard, ShardReport, ShardResult, Tracklet
from trackmine.schemas.tracks import Track
from trackmine.sources.prober import probing_apart
from trackmine.sources.read import read_span
from trackmine.sources.source import Frame
from trackmine.sources.spans import checksum_span
from trackmine.tracking.background import find_bonnet, height_zones
from trackmine.tracking.detections import usable
from trackmine.tracking.positions import trajectory
from trackmine.tracking.tracker import SceneTracker, segmented
from trackmine.tracking.views import Scene, View

MIN_STORED_DETECTION = 0.1


class MiningWorker:
    """Holds a job's models, and mines one shard at each call."""

    def __init__(self, job: MiningJob, engine: Engine) -> None:
        weights = {role: fetch_weights(model.id, model.revision) for role, model in job.models.items()}
        engine = replace(engine, int8=True)
        self.oracle = Oracle(weights["oracle"], engine, job.settings)
        self.settings = job.settings.model_copy(update={"min_detection": self.oracle.min_detection})
        self.segmenter = Segmenter(weights["proposer"], engine)
        self.embedder = Embedder(weights["embedder"], engine)
        self._flickering: set[str] = set()

    def __call__(self, shard: Shard, progress: Callable[[float], None]) -> tuple[bytes, ShardReport]:
        """Give the shard's packed result, and its report."""
        stopwatch = Stopwatch(progress)
        miner = ShardMiner(shard, self, stopwatch)
        with stopwatch.stage("tracking"), probing_apart(may_fork=False) if shard.crashed else nullcontext():
            checksums = checksum_span(shard.sequence, shard.span)
            result = miner.mine()
            packed = result.pack()
        frames, seconds = len(result.frames), stopwatch.seconds
        return packed, ShardReport(
            frames=frames, size=len(packed), seconds=seconds, problems=miner.problems, checksums=checksums
        )

    def note_flicker(self, sequence: str, seconds: float) -> None:
        """Tell the user, once for each sequence."""
        if sequence not in self._flickering:
            self._flickering.add(sequence)
            logging.getLogger(__name__).info(
                "%s: at %.1f s, frame after frame looks like a cut, as in noise. Nothing can be tracked there, and the "
                "models see only their usual keyframes. Separate photographs are each mined if they are image files",
                sequence,
                seconds,
            )


class ShardMiner:
    """Mines one shard. Times are the tracker's, in which a time-lapse runs as fast as video."""

    def __init__(self, shard: Shard, worker: MiningWorker, stopwatch: Stopwatch) -> None:
        self._shard, self._worker, self._settings, self._stopwatch = shard, worker, worker.settings, stopwatch
        span, self._slowdown = shard.span, shard.sequence.slowdown
        bounds = {"start": span.start / self._slowdown, "end": span.end and span.end / self._slowdown}
        self._span = span.model_copy(update=bounds)
        self._frames: list[FrameRecord] = []
        self._keyframes: list[Keyframe] = []
        self.problems: list[Problem] = []

    def mine(self) -> ShardResult:
        scenes = split_scenes(self._preprocess())
        expect_sizes([view.size for scene in scenes for view in scene])
        chosen = [each for each in choose_keyframes(scenes, self._span, self._settings, self._slowdown) if each.oracle]
        if flicker := next((each.scene[0] for each in chosen if each.flickers), None):
            self._worker.note_flicker(self._shard.sequence.name, flicker.time * self._slowdown)
        detections = self._detect([view for each in chosen for view in each.oracle])
        tracklets = [tracklet for each in chosen for tracklet in self._embed(self._track(each, detections))]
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
            frame = replace(item, time=item.time / self._slowdown)
            if self._span.owns(frame.time):
                record = FrameRecord.model_validate(frame, from_attributes=True)
                self._frames.append(record.model_copy(update={"recorded_time": item.time}))
            yield frame

    def _preprocess(self) -> Iterator[View]:
        frames = self._stopwatch.timed("decoding", self._read())
        views = preprocess(frames, self._shard.sequence.calibration, self._settings)
        for view in self._stopwatch.timed("flow and stereo", views):
            self._stopwatch.report("flow and stereo", len(self._frames) / self._span.expected_frames)
            yield view

    def _detect(self, keyframes: list[View]) -> dict[float, Detections]:
        found: dict[float, Detections] = {}
        with self._stopwatch.stage("oracle"):
            for views in _batches(keyframes, self._worker.oracle.batch):
                outputs = self._worker.oracle([view.image for view in views])
                found.update(zip((view.time for view in views), outputs, strict=True))
                self._stopwatch.report("oracle", len(found) / len(keyframes))
        return found

    def _propose(self, tracker: SceneTracker, keyframes: list[View]) -> dict[float, int]:
        counts, segmenter = {}, self._worker.segmenter
        with self._stopwatch.stage("proposals"):
            for views in _batches(keyframes, segmenter.batch):
                for view, encoded in zip(views, segmenter([view.image for view in views]), strict=True):
                    counts[view.time] = tracker.propose(view, encoded)
                    passed = sum(frame.time <= view.time for frame in self._frames)
                    self._stopwatch.report("proposals", passed / len(self._frames))
        return counts

    def _track(self, chosen: SceneKeyframes, detections: Mapping[float, Detections]) -> list[Tracklet]:
        scene, span, own = chosen.scene, self._span, {view.time: detections[view.time] for view in chosen.oracle}
        bonnet = find_bonnet(scene, list(own.values()))
        for view in scene:
            view.ignore = view.ignore | bonnet
        tracker = SceneTracker(scene, span, own, self._worker.oracle.classes, self._settings)
        proposals = self._propose(tracker, chosen.proposer)
        in_overlap = [each for each in tracker.doubtful if not (span.owns(each.times[0]) and span.owns(each.times[-1]))]
        tracklets = [_tracklet(track, scene, chosen.oracle, self._settings) for track in tracker.tracks() + in_overlap]
        cropped = {crop.time for tracklet in tracklets for crop in tracklet.crops}
        self._keyframes += [
            _keyframe(view, own[view.time], proposals.get(view.time), view.time in cropped) for view in chosen.oracle
        ]
        return tracklets

    def _embed(self, tracklets: list[Tracklet]) -> list[Tracklet]:
        """Embed crops as they are stored, so that embedding them again later gives the same vectors."""
        if not tracklets:
            return []
        with self._stopwatch.stage("embeddings"):
            vectors = iter(self._worker.embedder([decode_jpeg(crop.jpeg) for each in tracklets for crop in each.crops]))
        return [
            each.model_copy(
                update={"crops": [crop.model_copy(update={"embedding": next(vectors)}) for crop in each.crops]}
            )
            for each in tracklets
        ]


def _batches(views: list[View], length: int) -> Iterator[list[View]]:
    """Split views into batches, each of one image size."""
    for _, group in groupby(views, lambda view: view.size):
        alike = list(group)
        yield from (alike[start : start + length] for start in range(0, len(alike), length))


def _tracklet(track: Track, scene: Scene, keyframes: list[View], settings: MiningSettings) -> Tracklet:
    """Give a track its crops and trajectory, and scale it to the stored frame."""
    track, enlarge = segmented(track, {view.time: view for view in keyframes}), scene[0].enlarge
    crops = [
        Crop(
            time=view.time,
            box=box * enlarge,
            jpeg=crop_jpeg(view.image, box),
            context=context_jpeg(view.image, box, enlarge),
            embedding=np.zeros(0),
        )
        for view, box in choose_crops(track, keyframes, settings)
    ]
    detections = tuple(replace(detection, box=detection.box * enlarge) for detection in track.detections)
    return Tracklet(
        track=replace(track, detections=detections, boxes=track.boxes * enlarge),
        trajectory=trajectory(track, scene),
        crops=crops,
        scene=(scene[0].time, scene[-1].time),
    )


def _keyframe(view: View, output: Detections, proposals: int | None, with_thumbnail: bool) -> Keyframe:
    found, whole = usable(output, view, MIN_STORED_DETECTION), np.array([0, 0, *view.full_size])
    zones = height_zones(view)
    ground, overhead = [masks.encode(zone, whole, *view.full_size) for zone in zones] if zones else (None, None)
    return Keyframe(
        time=view.time,
        labels=found.labels.tolist(),
        scores=found.scores,
        boxes=found.boxes * view.enlarge,
        proposals=proposals,
        ground=ground,
        overhead=overhead,
        thumbnail=thumbnail_jpeg(view.image) if with_thumbnail else None,
    )


def _with_ground(
    frames: list[FrameRecord], planes: Mapping[float, np.ndarray | None], settings: MiningSettings
) -> list[FrameRecord]:
    """Give each frame its ground plane. One that stereo skipped takes that of the nearest that it saw."""

    def plane(time: float) -> np.ndarray | None:
        nearest = min(planes, key=lambda seen: abs(seen - time))
        return planes[nearest] if abs(nearest - time) < 0.75 / settings.tracking_rate else None

    return [frame.model_copy(update={"ground_plane": plane(frame.time)}) for frame in frames] if planes else frames
