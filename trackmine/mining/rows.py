"""Turns stitched tracklets into the rows of observations, crops, embeddings and tracks."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trackmine.geometry import masks
from trackmine.mining.stitching import StitchedTrack, embedding_sum
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import Crop, Tracklet
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.schemas.tracks import Track, interpolate
from trackmine.tracking.labelling import visible_span
from trackmine.tracking.linking import join

Rows = dict[str, list[dict[str, Any]]]


@dataclass
class _OpenTrack:
    """What is kept from one of a track's tracklets to the next."""

    tracklets_left: int
    last: Tracklet | None = None
    crops: list[Crop] = field(default_factory=list)
    first_frame: int | None = None
    frame_count: int = 0


class TrackRows:
    """Takes the tracklets in the order that they were stitched. `frames` has rows of time, number, width, height."""

    def __init__(self, frames: np.ndarray, settings: MiningSettings) -> None:
        self._frames, self._times, self._settings = frames, frames[:, 0].copy(), settings
        self._open: dict[str, _OpenTrack] = {}

    def number(self, time: float) -> int:
        return int(self._frames[np.searchsorted(self._times, time), 1])

    def of_shard(self, tracklets: list[Tracklet], tracks: list[StitchedTrack]) -> Rows:
        rows: Rows = defaultdict(list)
        for tracklet, stitched in zip(tracklets, tracks, strict=True):
            if stitched.verdict is None:
                continue
            state = self._open.setdefault(stitched.track_id, _OpenTrack(stitched.tracklets))
            state.tracklets_left -= 1
            observations = self._observations(tracklet, state)
            rows["observations"] += [row | {"track_id": stitched.track_id} for row in observations]
            mean = embedding_sum(tracklet) if stitched.embedding_sum is None else stitched.embedding_sum
            typical_first = sorted(state.crops + tracklet.crops, key=lambda crop: -crop.embedding @ mean)
            state.crops = typical_first[: self._settings.crops]
            state.first_frame = observations[0]["frame"] if state.first_frame is None else state.first_frame
            state.frame_count += len(observations)
            state.last = tracklet
            if not state.tracklets_left:
                self._close(stitched, self._open.pop(stitched.track_id), observations[-1]["frame"], rows)
        return rows

    def _observations(self, tracklet: Tracklet, state: _OpenTrack) -> list[dict[str, Any]]:
        """A tracklet gives the frames after its predecessor's last detection, up to its own or to the track's end."""
        start, end = visible_span(tracklet.track, self._settings)
        track, path = tracklet.track, tracklet.trajectory
        if state.last:
            track, start = join(state.last.track, track), np.nextafter(state.last.track.last_seen, np.inf)
            if path is not None and (earlier := state.last.trajectory) is not None:
                path = np.vstack([earlier[earlier[:, 0] < path[0, 0]], path])
        if state.tracklets_left:
            end = track.last_seen
        frames = self._frames[np.searchsorted(self._times, start) : np.searchsorted(self._times, end, "right")]
        times = frames[:, 0]
        positions = [(None,) * 3] * len(times) if path is None else interpolate(times, path[:, 0], path[:, 1:]).tolist()
        measured = {detection.time for detection in track.detections}
        boxes, rows = track.boxes_at(times).clip(0, frames[:, [2, 3, 2, 3]]), []
        for (time, number, *size), box, position in zip(frames.tolist(), boxes, positions, strict=True):
            mask = masks.encode(_nearest_mask(track, time), box, *map(int, size)) if time in measured else None
            facts = {"frame": int(number), "measured": mask is not None, "mask": mask}
            rows.append(facts | box_columns(box) | dict(zip("xyz", position, strict=True)))
        return rows

    def _close(self, stitched: StitchedTrack, state: _OpenTrack, last_frame: int, rows: Rows) -> None:
        assert stitched.verdict
        key, best = {"track_id": stitched.track_id}, state.crops[0]
        rows["embeddings"].append(key | {"embedding": best.embedding})
        rows["crops"] += [
            key | {"frame": self.number(crop.time), "crop": crop.jpeg} | box_columns(crop.box)
            for crop in sorted(state.crops, key=lambda crop: crop.time)
        ]
        extent = {"first_frame": state.first_frame, "last_frame": last_frame, "frame_count": state.frame_count}
        shown = {"representative_frame": self.number(best.time), "crop": best.jpeg}
        rows["tracks"].append(key | {"label": stitched.verdict.label, "score": stitched.verdict.score} | extent | shown)


def box_columns(box: np.ndarray) -> dict[str, float]:
    return dict(zip(BOX_COLUMNS, box.tolist(), strict=True))


def _nearest_mask(track: Track, time: float) -> np.ndarray:
    by_time = {detection.time: detection.mask for detection in track.detections if detection.mask is not None}
    return by_time[min(by_time, key=lambda seen: abs(seen - time))]
