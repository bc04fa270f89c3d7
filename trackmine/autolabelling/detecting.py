"""Runs the detector on a shard's frames, and measures what linking needs to know of each detection."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from trackmine.autolabelling.objects import sure_scores
from trackmine.autolabelling.plans import DetectionShard, FrameAddress, FrameShard, ShardDetections
from trackmine.detectors.frames import detect_in_frames
from trackmine.detectors.protocol import Detections, Detector
from trackmine.progress import Progress
from trackmine.sources.read import fetch_frames
from trackmine.sources.source import Frame
from trackmine.tracking.cues import WEAKEST, CueMeter
from trackmine.tracking.online import OCCLUSION_SECONDS

DOUBT_SHARE = 0.3  # of a frame's detections. Fewer doubts are not worth two more frames

_Look = tuple[FrameAddress, np.ndarray, Detections]


def detect_shard(detector: Detector, shard: DetectionShard, progress: Progress) -> ShardDetections:
    own, meter, rows = shard.frames, CueMeter(detector.thresholds, OCCLUSION_SECONDS), []
    earlier = [] if own.previous is None else [own.previous]
    frames = fetch_frames(shard.sequence, [*earlier, *(locator for *_, locator in own.frames)])
    for _ in earlier:
        frame = next(frames)
        meter.skip(frame.read((frame.width, frame.height)))
    for (number, time, _), image, found in (_every if own.wanted is None else _as_needed)(detector, own, frames):
        rows.append(meter(number, time, image, found))
        progress("Detecting", len(rows), len(own.frames))
    return ShardDetections(classes=list(detector.classes), thresholds=detector.thresholds, frames=rows)


def _every(detector: Detector, shard: FrameShard, frames: Iterator[Frame]) -> Iterator[_Look]:
    for address, (_, image, found) in zip(shard.frames, detect_in_frames(detector, frames), strict=True):
        yield address, image, found


def _as_needed(detector: Detector, shard: FrameShard, frames: Iterator[Frame]) -> Iterator[_Look]:
    """Detect in the wanted frames, and on both sides of one whose objects are much in doubt, or have come or gone."""
    wanted, sure = set(shard.wanted or ()), sure_scores(detector.thresholds)
    skipped: list[tuple[FrameAddress, Frame]] = []
    count, is_unsure = None, False

    def look(address: FrameAddress, frame: Frame) -> _Look:
        [(_, image, found)] = detect_in_frames(detector, [frame])
        return address, image, found

    for address, frame in zip(shard.frames, frames, strict=True):
        if address[0] not in wanted:
            yield from [look(address, frame)] if is_unsure else []
            skipped, is_unsure = [] if is_unsure else [(address, frame)], False
            continue
        found = (own := look(address, frame))[2]
        labels = found.probabilities.argmax(1)
        possible, certain = (
            int((found.scores >= least[labels]).sum()) for least in (WEAKEST * detector.thresholds, sure)
        )
        doubts = max(possible - certain, 0 if count is None else abs(certain - count))
        count, is_unsure = certain, doubts > DOUBT_SHARE * possible
        yield from chain((look(*each) for each in skipped if is_unsure), [own])
        skipped = []
