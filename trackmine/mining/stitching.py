"""Decides which tracklets, of successive shards, are one track, and what each track is."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from trackmine.schemas.settings.mining import TrackingSettings
from trackmine.schemas.shards import ShardResult, Tracklet
from trackmine.tracking.labelling import Evidence, TrackLabel
from trackmine.tracking.linking import Rule, match
from trackmine.tracking.occlusions import flow_rule, motion_rule


@dataclass
class StitchedTrack:
    """A stitched track. It keeps no more than its verdict needs, however long it grows."""

    track_id: str
    evidence: Evidence
    tracklets: int = 0
    verdict: TrackLabel | None = None
    embedding_sum: np.ndarray | None = None
    """Of all its crops. Kept only if it has several tracklets: one tracklet has all its crops at hand."""


@dataclass
class _End:
    stitched: StitchedTrack
    tracklet: Tracklet


@dataclass
class Stitcher:
    """Takes a sequence's shard results in order. `tracks[shard][tracklet]` is then the track of each tracklet."""

    fingerprint: str
    settings: TrackingSettings
    tracks: list[list[StitchedTrack]] = field(default_factory=list)
    _ends: list[_End] = field(default_factory=list)

    def add(self, result: ShardResult, poses: dict[float, np.ndarray]) -> None:
        """`poses` are the camera's, by time and in one world, for this shard and the seconds before it."""
        rules = flow_rule(self.settings), motion_rule(self.settings, poses)
        continued = self._continued(result.tracklets, rules)
        keyframe_times = np.array([keyframe.time for keyframe in result.keyframes])
        ends = [end for row, end in enumerate(self._ends) if row not in continued.values()]
        self.tracks.append([])
        for column, tracklet in enumerate(result.tracklets):
            evidence = Evidence.of(tracklet.track, keyframe_times)
            if column in continued:
                end = self._ends[continued[column]]
                stitched = end.stitched
                stitched.evidence += evidence
                earlier = embedding_sum(end.tracklet) if stitched.embedding_sum is None else stitched.embedding_sum
                stitched.embedding_sum = earlier + embedding_sum(tracklet)
            else:
                stitched = StitchedTrack(self._track_id(tracklet), evidence)
            stitched.tracklets += 1
            stitched.verdict = stitched.evidence.verdict(self.settings)
            self.tracks[-1].append(stitched)
            ends.append(_End(stitched, tracklet))
        now = result.frames[-1].time if result.frames else -np.inf
        self._ends = [
            end for end in ends if now - end.tracklet.track.last_seen <= max(rule.max_unseen for rule in rules)
        ]

    def skip(self) -> None:
        """No track crosses a shard that is not mined."""
        self._ends = []

    def _continued(self, tracklets: list[Tracklet], rules: Iterable[Rule]) -> dict[int, int]:
        """The open end that each tracklet continues. Only tracklets of a scene that both shards saw can meet."""
        pairs: dict[int, int] = {}
        if not tracklets:
            return pairs
        scene = min(tracklet.scene for tracklet in tracklets)
        for rule in rules:
            rows = [
                row
                for row, end in enumerate(self._ends)
                if end.tracklet.scene[1] >= scene[0] and row not in pairs.values()
            ]
            columns = [
                column for column, tracklet in enumerate(tracklets) if tracklet.scene == scene and column not in pairs
            ]
            found = match(
                [self._ends[row].tracklet.track for row in rows], [tracklets[column].track for column in columns], rule
            )
            pairs |= {columns[column]: rows[row] for column, row in found.items()}
        return pairs

    def _track_id(self, tracklet: Tracklet) -> str:
        first = tracklet.track.detections[0]
        place = f"{self.fingerprint} {first.from_oracle} {first.time:.6f} " + " ".join(
            f"{edge:.2f}" for edge in first.box
        )
        # The letter keeps a spreadsheet from reading an id as a number.
        return "t" + hashlib.sha1(place.encode()).hexdigest()[:15]


def embedding_sum(tracklet: Tracklet) -> np.ndarray:
    return np.sum([crop.embedding for crop in tracklet.crops], 0)
