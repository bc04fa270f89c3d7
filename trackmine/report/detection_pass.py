"""One pass of a detector over its feeds, into boxes, tracks, events and a video."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import count

import numpy as np

from trackmine.detectors.feeds import Feed, Interrupts
from trackmine.detectors.frames import detect_in_frames
from trackmine.detectors.protocol import Detections, Detector
from trackmine.files import Location
from trackmine.schemas.recordings import Problem
from trackmine.schemas.settings.detection import DetectionSettings
from trackmine.schemas.tables import BOX_COLUMNS, DETECTIONS
from trackmine.sources.source import Frame
from trackmine.store.detection_output import TRACKED_DETECTIONS, Event, detection_rows, event_rows
from trackmine.tracking.identities import WINDOW, ObjectTracker, PendingFrame, TrackedDetections


def class_thresholds(detector: Detector, min_score: float | None) -> np.ndarray:
    return detector.thresholds if min_score is None else np.full(len(detector.classes), min_score)


def passing(found: Detections, thresholds: np.ndarray) -> Detections:
    return found[found.scores >= thresholds[found.probabilities.argmax(1)]]


class DetectionPass:
    """Its files are finished when `stack` closes. It holds no more than `WINDOW` frames, however long a feed is."""

    def __init__(
        self, stack: ExitStack, out: Location, track: bool, events: Location | None, video: Location | None, live: bool
    ) -> None:
        self._add_rows = stack.enter_context(detection_rows(out, TRACKED_DETECTIONS if track else DETECTIONS))
        self._add_event = stack.enter_context(event_rows(events, growing=live)) if events else None
        self._track, self._ids, self._draw = track, count(1), None
        if video:
            from trackmine.report.video import detection_video

            self._draw = stack.enter_context(detection_video(video))
        self.frames = self.boxes = self.passed = 0
        self.counts: Counter[str] = Counter()
        self.problems: list[Problem] = []

    def read(
        self, feed: Feed, detector: Detector, settings: DetectionSettings, progress: Callable[[int], None]
    ) -> None:
        """Detect in all of a feed. An interrupt is the usual end of a live stream, and loses nothing of it."""
        written, drawn = (class_thresholds(detector, score) for score in (settings.min_score, settings.draw_score))
        slowdown, interrupts = feed.sequence.slowdown if feed.sequence else 1.0, Interrupts()
        tracker = ObjectTracker(detector.classes, written, feed.name, slowdown, self._ids)
        held: deque[tuple[Frame, PendingFrame]] = deque()

        def release(kept: int) -> None:
            while len(held) > kept:
                frame, pending = held.popleft()
                found = pending.tracked()
                self._write(feed, frame, found, found if settings.draw_score is None else passing(found, drawn))

        try:
            with interrupts.deferred():
                for frame, image, found in detect_in_frames(detector, feed.frames(self.problems)):
                    with interrupts.held():
                        sure = passing(found, written)
                        self.frames, self.passed = self.frames + 1, self.passed + len(sure)
                        if self._track:
                            pending, events = tracker.update(image, found, frame.time)
                            held.append((frame, pending))
                            release(WINDOW - 1)
                            self._count(events)
                        else:
                            self._write(feed, frame, sure, passing(found, drawn))
                    progress(self.frames)
        except KeyboardInterrupt:
            if feed.sequence or not self.frames:
                raise
        release(0)
        self._count(tracker.finish())

    def _write(self, feed: Feed, frame: Frame, found: Detections, drawn: Detections) -> None:
        shared = {"sequence": feed.name, "frame": frame.number, "file": frame.file, "time": frame.time}
        columns = {"label": found.labels.tolist(), "score": found.scores} | dict(
            zip(BOX_COLUMNS, found.boxes.T, strict=True)
        )
        columns |= {"track_id": found.track_ids} if isinstance(found, TrackedDetections) else {}
        self._add_rows(columns | {name: [value] * len(found) for name, value in shared.items()})
        self.boxes += len(found)
        if self._draw:
            self._draw(frame, drawn)

    def _count(self, events: Iterable[Event]) -> None:
        for event in events:
            self.counts[event.label] += 1
            if self._add_event:
                self._add_event(event)
