"""Mines one shard, from a span of a recording to its tracklets: preprocess, detect, propose, track, embed."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.inference.engine import Engine, expect_sizes
from trackmine.inference.weights import fetch_version
from trackmine.mining.keyframes import SceneKeyframes, choose_keyframes
from trackmine.mining.oracle import Oracle
from trackmine.mining.records import keyframe_of, tracklet_of, with_ground
from trackmine.mining.stopwatch import Stopwatch
from trackmine.models.embedder import Embedder
from trackmine.models.proposer import EncodedImage, Segmenter
from trackmine.prefetch import prefetched
from trackmine.progress import Progress
from trackmine.schemas.recordings import Problem
from trackmine.schemas.shards import FrameRecord, Keyframe, MiningJob, Shard, ShardReport, ShardResult, Tracklet
from trackmine.schemas.tracks import Track
from trackmine.sources.prober import probing_in_subprocess
from trackmine.sources.read import read_span
from trackmine.sources.source import Frame
from trackmine.sources.spans import checksum_span
from trackmine.tracking.crops import decode_jpeg
from trackmine.tracking.ego import EGO_SIDE, find_ego
from trackmine.tracking.movers import find_movers
from trackmine.tracking.objectness import Objectness
from trackmine.tracking.preprocessing import preprocess, split_scenes
from trackmine.tracking.scenes import Scene, View
from trackmine.tracking.schedule import Clock, Schedule, oracle_schedule, proposer_schedule
from trackmine.tracking.tracker import SceneTracker

EVERY_FRAME = 1.5  # times `tracking_rate`. Up to that, skipping frames would save little and make the steps uneven.
_FLICKER = (
    "frame after frame looks like a cut, as in noise. Nothing can be tracked there, and the models see only their "
    "usual keyframes. Separate photographs are each mined if they are image files"
)


class MiningWorker:
    """Holds a job's models, and mines one shard at each call."""

    def __init__(self, job: MiningJob, engine: Engine) -> None:
        weights = {role: fetch_version(model) for role, model in job.models.items()}
        engine = replace(engine, int8=True)
        self.oracle = Oracle(weights["oracle"], engine, job.settings) if "oracle" in weights else None
        self.settings = job.settings.model_copy(update={"min_detection": self.oracle and self.oracle.min_detection})
        self.segmenter = Segmenter(weights["proposer"], engine)
        self.objectness = Objectness.of(weights["proposer"])
        self.embedder = Embedder(weights["embedder"], engine)
        self._noted: set[tuple[str, str]] = set()

    def __call__(self, shard: Shard, progress: Progress) -> tuple[bytes, ShardReport]:
        """Give the shard's packed result, and its report."""
        stopwatch = Stopwatch(progress)
        miner = ShardMiner(shard, self, stopwatch)
        with stopwatch.stage("tracking"), probing_in_subprocess(may_fork=False) if shard.crashed else nullcontext():
            checksums = checksum_span(shard.sequence, shard.span)
            result = miner.mine()
            packed = result.pack()
        return packed, ShardReport(
            frames=len(result.frames),
            size=len(packed),
            seconds=stopwatch.seconds,
            dropped=+miner.dropped,
            masked=miner.masked,
            problems=miner.problems,
            checksums=checksums,
        )

    def note(self, sequence: str, topic: str, text: str) -> None:
        """Tell the user, once for each sequence and topic."""
        if (sequence, topic) not in self._noted:
            self._noted.add((sequence, topic))
            logging.getLogger(__name__).info("%s: %s", sequence, text)


class ShardMiner:
    """Mines one shard. Times are the tracker's, in which a time-lapse runs as fast as video."""

    def __init__(self, shard: Shard, worker: MiningWorker, stopwatch: Stopwatch) -> None:
        self._shard, self._worker, self._settings, self._stopwatch = shard, worker, worker.settings, stopwatch
        span, self._slowdown = shard.span, shard.sequence.slowdown
        bounds = {"start": span.start / self._slowdown, "end": span.end and span.end / self._slowdown}
        self._span = span.model_copy(update=bounds)
        self._frames: list[FrameRecord] = []
        self._keyframes: list[Keyframe] = []
        self._detected: dict[float, Detections] = {}
        self._ego: np.ndarray | None = None
        self._model_calls, self._most_model_calls = 0, 1
        self.problems: list[Problem] = []
        self.dropped: Counter[str] = Counter()
        self.masked: dict[str, float] = defaultdict(float)

    def mine(self) -> ShardResult:
        scenes = split_scenes(self._preprocess())
        expect_sizes([view.size for scene in scenes for view in scene])
        grids = choose_keyframes(scenes, self._span, self._settings, self._slowdown)
        chosen = [each for each in grids if each.keyframes]
        if flicker := next((each.scene[0] for each in chosen if each.flicker is not None), None):
            self._note("flicker", flicker, _FLICKER)
        self._most_model_calls = sum(3 * len(each.keyframes) for each in chosen)
        plans = [self._plan(each) for each in chosen]
        # The oracle sees the probes of all scenes together, so that photographs are batched too.
        if self._worker.oracle:
            self._detect([view for _, each in plans for view in each.probes[: 1 if each.stands else None]])
        tracklets = [
            tracklet
            for each, plan in zip(chosen, plans, strict=True)
            for tracklet in self._embed(self._track(each, *plan))
        ]
        stereo = {view.time: view.stereo for scene in scenes for view in scene if view.stereo}
        return ShardResult(
            frames=with_ground(self._frames, {time: each.ground for time, each in stereo.items()}, self._settings),
            keyframes=self._keyframes,
            tracklets=tracklets,
            ego=self._ego,
            pose_times=np.array(list(stereo)),
            poses=np.array([each.pose for each in stereo.values()]),
        )

    def _note(self, topic: str, view: View, text: str) -> None:
        self._worker.note(self._shard.sequence.name, topic, f"at {view.time * self._slowdown:.1f} s, {text}")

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
        sequence, settings = self._shard.sequence, self._settings
        if sequence.expected_frames * self._slowdown < EVERY_FRAME * settings.tracking_rate * sequence.duration:
            settings = settings.model_copy(update={"tracking_rate": 2 * settings.tracking_rate})
        views = preprocess(frames, sequence.calibration, settings)
        for view in self._stopwatch.timed("flow and stereo", views):
            self._stopwatch.report("flow and stereo", len(self._frames) / self._span.expected_frames)
            yield view

    def _plan(self, chosen: SceneKeyframes) -> tuple[list[Track], Schedule]:
        """Do all that needs no model: mask the vehicle, track what moves, and so choose what the oracle sees."""
        scene, owned = chosen.scene, [view for view in chosen.scene if self._span.owns(view.time)]
        self._mask(scene, frames=sum(scene[0].time <= frame.time <= scene[-1].time for frame in self._frames))
        with self._stopwatch.stage("motion"):
            movers = find_movers(scene, self._span, self._settings, self.dropped)
        return movers, self._for_footage(oracle_schedule(chosen.keyframes, Clock.of(owned), movers, self._settings))

    def _for_footage(self, schedule: Schedule) -> Schedule:
        """Make every keyframe of a time-lapse a probe, since an object may be on one picture only."""
        return replace(schedule, probes=schedule.keyframes) if self._slowdown > 1 else schedule

    def _mask(self, scene: Scene, frames: int) -> None:
        given = scene[0].ignore
        self.masked["under an ignore mask"] += frames * given.mean()
        if (ego := find_ego(scene)) is not None:
            self._ego = masks.resize(ego, EGO_SIDE, EGO_SIDE)
            self.masked["fixed to a moving camera, as a bonnet or a logo is"] += frames * (ego & ~given).mean()
            for view in scene:
                view.ignore = view.ignore | ego

    def _detect(self, keyframes: list[View], probes: Sequence[View] = ()) -> list[Detections]:
        """With the `probes` of a still camera, look only at what differs from those that have been seen."""
        if oracle := self._worker.oracle:
            with self._stopwatch.stage("oracle"):
                if seen := [(view, self._detected[view.time]) for view in probes if view.time in self._detected]:
                    views = [view for view in keyframes if view.time not in self._detected]
                    pairs = zip(views, oracle.in_changes(views, seen), strict=True)
                    self._detected |= {view.time: found for view, found in pairs if found is not None}
                for views in _batches([view for view in keyframes if view.time not in self._detected], oracle.batch):
                    found = oracle([view.image for view in views])
                    self._detected |= zip((view.time for view in views), found, strict=True)
                    self._report_keyframes(len(views))
        return [self._detected[view.time] for view in keyframes]

    def _encode(self, keyframes: list[View]) -> Iterator[EncodedImage]:
        """Encode each batch while the caller prompts the one before, which puts an idle core to use."""
        segmenter = self._worker.segmenter
        batches = (segmenter([view.image for view in views]) for views in _batches(keyframes, segmenter.batch))
        with self._stopwatch.stage("proposals"):  # which lasts while the caller prompts
            for encoded in prefetched(batches):
                yield from encoded
                self._report_keyframes(len(encoded))

    def _report_keyframes(self, count: int) -> None:
        self._model_calls += count
        self._stopwatch.report("keyframes", self._model_calls / self._most_model_calls)

    def _track(self, chosen: SceneKeyframes, movers: list[Track], schedule: Schedule) -> list[Tracklet]:
        scene, span, settings, oracle = chosen.scene, self._span, self._settings, self._worker.oracle
        tracker = SceneTracker(scene, span, movers, oracle.classes if oracle else [], settings, self.dropped)
        if oracle:
            tracker.track_known(schedule, partial(self._detect, probes=schedule.probes if schedule.stands else ()))
        if chosen.flicker is None:
            detected = [view for view in scene if view.time in tracker.oracle_output]
            schedule = proposer_schedule(
                [view for view in scene if span.owns(view.time)], detected, schedule.clock, settings
            )
        else:
            schedule = Schedule(chosen.flicker, chosen.flicker, 0, schedule.clock)
        tracks = tracker.track_all(self._for_footage(schedule), self._encode, self._worker.objectness)
        for name in sorted(tracker.limits_met):
            limit = f"--{name.replace('_', '-')} {getattr(settings, name)}"
            self._note(
                name, chosen.keyframes[0], f"there are more objects than {limit} allows; the least likely are left out"
            )
        in_overlap = [each for each in tracker.doubtful if not (span.owns(each.times[0]) and span.owns(each.times[-1]))]
        tracklets = [tracklet_of(track, scene, settings) for track in tracks + in_overlap]
        cropped = {crop.time for tracklet in tracklets for crop in tracklet.crops}
        self._keyframes += [
            keyframe_of(
                view, tracker.oracle_output.get(view.time), tracker.proposal_counts.get(view.time), view.time in cropped
            )
            for view in scene
            if view.time in cropped | tracker.oracle_output.keys() | tracker.proposal_counts.keys()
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
