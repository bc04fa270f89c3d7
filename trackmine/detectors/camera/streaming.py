"""One pass of a camera over its recordings, with the model saved as it goes and when it is interrupted."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import cv2
import numpy as np

from trackmine.detectors.camera.camera_folder import Bookmarks, Card, SoleWriter
from trackmine.detectors.camera.camera_protocol import Camera
from trackmine.detectors.camera.linear.linear_camera import LinearCamera
from trackmine.detectors.camera.seeds import DetectorSeeds, RunSeeds, SeedSource
from trackmine.detectors.feeds import Feed, Interrupts
from trackmine.detectors.guarded_decoding import Reading
from trackmine.schemas.recordings import Problem
from trackmine.schemas.settings.detection import AdaptSettings
from trackmine.sources.source import Frame

GAP_SECONDS = 2.0  # between two tracked frames, past which flow cannot join them
RATE_SLACK = 0.95  # timestamps jitter, and every second frame of 30 a second must pass for 15
MASKED = 128  # the grey that covers what the user's mask ignores


def tracked_frames(reading: Reading, settings: AdaptSettings, first: int = 0) -> Iterator[Frame | Problem]:
    """At most `tracking_rate` a second, of those from `first` to `last_frame`. Problems pass."""
    previous = -math.inf
    for item in reading():
        if isinstance(item, Problem):
            yield item
        elif settings.last_frame is not None and (item.number or 0) > settings.last_frame:
            return
        elif (item.time - previous) * settings.tracking_rate >= RATE_SLACK and (item.number or 0) >= first:
            previous = item.time
            yield item


@dataclass
class Pass:
    camera: Camera
    card: Card
    writer: SoleWriter
    marks: Bookmarks
    settings: AdaptSettings
    problems: list[Problem]
    interrupts: Interrupts = field(default_factory=Interrupts)
    frames: int = 0
    """Tracked in this pass."""
    _saved_frames: int = 0
    _saved_updates: int = 0
    _reported_at: float = field(default_factory=time.monotonic)

    def learn(self, feeds: list[Feed], seeds: DetectorSeeds | RunSeeds) -> None:
        """Learn from each feed in turn, and save, also when interrupted."""
        with self.interrupts.deferred():
            try:
                for feed in feeds:
                    with seeds.detections(feed.sequence) as detections:
                        is_detector = isinstance(seeds, DetectorSeeds)  # a run's seeds all score alike
                        self._learn_from(feed, self._foreseen(feed, detections) if is_detector else detections)
                self._save()
            except KeyboardInterrupt:
                self._save()
                raise

    def _foreseen(self, feed: Feed, detections: SeedSource) -> SeedSource:
        """For the paper's method on a file, run the oracle on all keyframes first, and keep what it found."""
        if not isinstance(self.camera, LinearCamera) or self.settings.refine or not feed.sequence:
            return detections
        unseen = self.marks.frames.get(feed.sequence.fingerprint, -1) + 1
        if not next(feed.frames([], partial(tracked_frames, settings=self.settings, first=unseen)), None):
            return detections
        frames, found = feed.frames([], partial(tracked_frames, settings=self.settings)), {}
        for frame in islice(frames, 0, None, self.settings.oracle_every):
            found[frame.number] = detections(frame.number or 0, _picture(frame))
        self.camera.foresee(np.concatenate([each.scores for each in found.values()]))
        return lambda number, image: found[number] if number in found else detections(number, image)

    def _learn_from(self, feed: Feed, detections: SeedSource) -> None:
        """Learn from the frames past the recording's bookmark. A live stream has no fingerprint, and no bookmark."""
        fingerprint = feed.sequence.fingerprint if feed.sequence else None
        done, previous = self.marks.frames.get(fingerprint or "", -1), -math.inf
        for frame in feed.frames(self.problems, partial(tracked_frames, settings=self.settings, first=done)):
            number, follows, previous = frame.number or 0, frame.time - previous <= GAP_SECONDS, frame.time
            if number <= done:
                if number == done and self.marks.latest == fingerprint:
                    self.camera.recall(_picture(frame))
                continue
            image = _picture(frame)
            with self.interrupts.held():
                if not follows or self.marks.latest != fingerprint:
                    self.camera.cut()
                self.camera.learn_from(image, partial(detections, number, image))
                self.frames, self.marks.latest = self.frames + 1, fingerprint
                if fingerprint:
                    self.marks.frames[fingerprint] = number
            self._save_if_due(number)

    def _save(self) -> None:
        """A camera that has learnt nothing leaves nothing."""
        with self.interrupts.held():
            if self.camera.updates and self.frames > self._saved_frames:
                self.writer.write(self.card, self.camera, self.marks)
                self._saved_frames, self._saved_updates = self.frames, self.camera.updates

    def _save_if_due(self, number: int) -> None:
        """By the clock, and, while the model is young and changes fast, each time that its experience doubles."""
        is_time = time.monotonic() - self._reported_at >= self.settings.save_seconds
        if is_time or self.camera.updates > 2 * self._saved_updates:
            self._save()
        if is_time:
            self._reported_at = time.monotonic()
            state = f"{sum(self.camera.seeds):,}; the model is saved" if self.camera.updates else "none"
            logging.getLogger(__name__).info("Frame %s. Seeds so far: %s", f"{number:,}", state)


def _picture(frame: Frame) -> np.ndarray:
    image = frame.read(frame.shown_size)
    if frame.ignore is None:
        return image
    ignored = cv2.resize(frame.ignore.astype(np.uint8), frame.shown_size, interpolation=cv2.INTER_NEAREST)
    return np.where(ignored[..., None], np.uint8(MASKED), image)
