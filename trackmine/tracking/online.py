"""Links a detector's boxes into tracks, one frame at a time, in constant memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from trackmine.geometry.association import associate
from trackmine.geometry.box_tracks import BoxTrack
from trackmine.geometry.boxes import iou_matrix, share_inside, sizes
from trackmine.tracking.cues import BRIDGED_SECONDS, DetectedFrame
from trackmine.tracking.link_costs import TrackState, link_costs

MAX_COST = 9.0  # of a link: past it, a new object is likelier
WEAK_COST = 4.0  # the same, for a detection under its threshold
OCCLUSION_SECONDS = 4.0  # the longest that an object may go unseen
ESTABLISHED = 3  # detections, from which a track is waited for so long
CROWDED_IOU = 0.1  # with where another track is expected
REPEAT_IOU = 0.4  # with a tracked detection: such a box is often a part of that object, or spans it and another
LEAVING_SECONDS = 0.3  # within which a lost object would have reached the picture's edge


class OnlineTracker:
    """With `thresholds`, a detection under its class's may continue a track, and never starts one."""

    def __init__(self, thresholds: np.ndarray | None = None) -> None:
        self._thresholds = thresholds
        self.live: list[TrackState] = []

    def update(self, frame: DetectedFrame) -> tuple[dict[int, TrackState], list[TrackState]]:
        """Give the track of each detection that has one, by its row, and the tracks that ended before this frame."""
        ended = [track for track in self.live if not (frame.continues and self._may_return(track, frame))]
        self.live = live = [track for track in self.live if track not in ended]
        is_weak = frame.scores < (-np.inf if self._thresholds is None else self._thresholds[frame.labels])
        descriptors, pairs = frame.stripes, {}
        if live and len(frame.boxes):
            costs = link_costs(live, frame, descriptors) + (MAX_COST - WEAK_COST) * is_weak
            pairs = dict(associate(costs, MAX_COST))
        expected = np.array([track.expected(frame.time) for track in live]).reshape(-1, 4)
        near = iou_matrix(expected, frame.boxes) > CROWDED_IOU
        for place, track in enumerate(live):
            if (row := pairs.get(place)) is None:
                track.missed += 1
            else:
                is_crowded = near[:, row].sum() > near[place, row]
                track.take(frame.boxes[row], frame.time, int(frame.labels[row]), descriptors[row], is_crowded)
        tracks = {row: live[place] for place, row in pairs.items()}
        for row, box in enumerate(frame.boxes):
            if row not in tracks and not is_weak[row] and not self._is_repeat(frame, row, list(tracks)):
                label, unknown = int(frame.labels[row]), np.full(2, np.nan)
                tracks[row] = TrackState(box, frame.time, label, descriptors[row], sizes(box), unknown)
                live.append(tracks[row])
        return dict(sorted(tracks.items())), ended

    def _may_return(self, track: TrackState, frame: DetectedFrame) -> bool:
        """An object that was leaving the picture is not waited for, or the next to enter would take its track."""
        leaves = share_inside(track.expected(track.time + LEAVING_SECONDS), np.array([0, 0, *frame.size])) < 1
        patience = OCCLUSION_SECONDS if track.detections >= ESTABLISHED and not leaves else BRIDGED_SECONDS
        return frame.time - track.time <= (patience if track.missed else OCCLUSION_SECONDS)

    def _is_repeat(self, frame: DetectedFrame, row: int, tracked: list[int]) -> bool:
        overlaps = iou_matrix(frame.boxes[[row]], frame.boxes[tracked]) * (frame.labels[tracked] == frame.labels[row])
        return self._thresholds is not None and bool((overlaps > REPEAT_IOU).any())


def link_detections(frames: Iterable[DetectedFrame]) -> Iterator[tuple[BoxTrack, np.ndarray]]:
    """Yield each track when it ends, with the label of each of its boxes.

    Every detection is in exactly one track. None crosses a scene cut.
    """
    tracker = OnlineTracker()
    rows: dict[TrackState, list[tuple]] = defaultdict(list)

    def finished(state: TrackState) -> tuple[BoxTrack, np.ndarray]:
        numbers, boxes, scores, labels = zip(*rows.pop(state), strict=True)
        return BoxTrack.of(numbers, boxes, scores=scores), np.array(labels)

    for frame in frames:
        tracks, ended = tracker.update(frame)
        yield from map(finished, ended)
        for row, state in tracks.items():
            rows[state].append((frame.number, frame.boxes[row], frame.scores[row], frame.labels[row]))
    yield from map(finished, tracker.live)
