"""Decides which pieces, of successive shards, are one track, and what each track is."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from trackmine.schemas.settings.mining import TrackingSettings
from trackmine.schemas.shards import Piece, ShardResult
from trackmine.tracking.labelling import Evidence, Verdict
from trackmine.tracking.linking import Rule, match
from trackmine.tracking.occlusions import flow_rule, motion_rule


@dataclass
class Chain:
    """A stitched track. It keeps no more than its verdict needs, however long it grows."""

    track_id: str
    evidence: Evidence
    pieces: int = 0
    verdict: Verdict | None = None
    embedding_sum: np.ndarray | None = None
    """Of all its crops. Kept only if it has several pieces: one piece has all its crops at hand."""


@dataclass
class _End:
    chain: Chain
    piece: Piece


@dataclass
class Stitcher:
    """Takes a sequence's shard results in order. `chains[shard][piece]` is then the track of each piece."""

    fingerprint: str
    settings: TrackingSettings
    chains: list[list[Chain]] = field(default_factory=list)
    _ends: list[_End] = field(default_factory=list)

    def add(self, result: ShardResult, poses: dict[float, np.ndarray]) -> None:
        """`poses` are the camera's, by time and in one world, for this shard and the seconds before it."""
        rules = flow_rule(self.settings), motion_rule(self.settings, poses)
        continued = self._continued(result.pieces, rules)
        keyframe_times = np.array([keyframe.time for keyframe in result.keyframes])
        ends = [end for row, end in enumerate(self._ends) if row not in continued.values()]
        self.chains.append([])
        for column, piece in enumerate(result.pieces):
            evidence = Evidence.of(piece.track, keyframe_times)
            if column in continued:
                end = self._ends[continued[column]]
                chain = end.chain
                chain.evidence += evidence
                earlier = embedding_sum(end.piece) if chain.embedding_sum is None else chain.embedding_sum
                chain.embedding_sum = earlier + embedding_sum(piece)
            else:
                chain = Chain(self._track_id(piece), evidence)
            chain.pieces += 1
            chain.verdict = chain.evidence.verdict(self.settings)
            self.chains[-1].append(chain)
            ends.append(_End(chain, piece))
        now = result.frames[-1].time if result.frames else -np.inf
        self._ends = [end for end in ends if now - end.piece.track.last_seen <= max(rule.max_unseen for rule in rules)]

    def skip(self) -> None:
        """No track crosses a shard that is not mined."""
        self._ends = []

    def _continued(self, pieces: list[Piece], rules: Iterable[Rule]) -> dict[int, int]:
        """The open end that each piece continues. Only pieces of a scene that both shards saw can meet."""
        pairs: dict[int, int] = {}
        if not pieces:
            return pairs
        scene = min(piece.scene for piece in pieces)
        for rule in rules:
            rows = [
                row
                for row, end in enumerate(self._ends)
                if end.piece.scene[1] >= scene[0] and row not in pairs.values()
            ]
            columns = [column for column, piece in enumerate(pieces) if piece.scene == scene and column not in pairs]
            found = match(
                [self._ends[row].piece.track for row in rows], [pieces[column].track for column in columns], rule
            )
            pairs |= {columns[column]: rows[row] for column, row in found.items()}
        return pairs

    def _track_id(self, piece: Piece) -> str:
        first = piece.track.sightings[0]
        place = f"{self.fingerprint} {first.from_oracle} {first.time:.6f} " + " ".join(
            f"{edge:.2f}" for edge in first.box
        )
        # The letter keeps a spreadsheet from reading an id as a number.
        return "t" + hashlib.sha1(place.encode()).hexdigest()[:15]


def embedding_sum(piece: Piece) -> np.ndarray:
    return np.sum([crop.embedding for crop in piece.crops], 0)
