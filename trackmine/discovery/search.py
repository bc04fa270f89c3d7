"""The tracks that look most like a given one."""

from collections.abc import Sequence

import numpy as np

from trackmine.discovery.neighbours import find_neighbours
from trackmine.errors import TrackmineError


class TrackIndex:
    """An exact faiss search by Euclidean distance. It reads `embeddings` where they lie, and makes no copy."""

    def __init__(self, track_ids: Sequence[str], embeddings: np.ndarray) -> None:
        self._track_ids, self._embeddings = track_ids, embeddings
        self._rows = {track_id: row for row, track_id in enumerate(track_ids)}

    def __contains__(self, track_id: str) -> bool:
        return track_id in self._rows

    def near_embedding(self, embedding: np.ndarray, count: int) -> list[tuple[str, float]]:
        """Track ids and distances, nearest first."""
        if not self._rows or count < 1:
            return []
        if embedding.size != self._embeddings.shape[1]:
            raise TrackmineError(f"the tracks have {self._embeddings.shape[1]} dimensions, the query {embedding.size}")
        near = find_neighbours(embedding.reshape(1, -1), count, self._embeddings)
        return [(self._track_ids[row], float(gap)) for row, gap in zip(near.rows[0], near.distances[0], strict=True)]

    def near_track(self, track_id: str, count: int) -> list[tuple[str, float]]:
        """The same for a track, leaving out the track itself."""
        if track_id not in self:
            raise TrackmineError(f"there is no embedded track {track_id!r}")
        found = self.near_embedding(self._embeddings[self._rows[track_id]], count + 1)
        return [match for match in found if match[0] != track_id][:count]
