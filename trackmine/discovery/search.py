"""The tracks that look most like a given one."""

from collections.abc import Sequence

import faiss
import numpy as np

from trackmine.errors import TrackmineError


class TrackIndex:
    """An exact search over tracks' embeddings, by Euclidean distance."""

    def __init__(self, track_ids: Sequence[str], embeddings: np.ndarray) -> None:
        self._track_ids = track_ids
        self._rows = {track_id: row for row, track_id in enumerate(track_ids)}
        self._index = faiss.IndexFlatL2(embeddings.shape[1])
        self._index.add(embeddings)

    def __contains__(self, track_id: str) -> bool:
        return track_id in self._rows

    def near_embedding(self, embedding: np.ndarray, count: int) -> list[tuple[str, float]]:
        """Track ids and distances, nearest first."""
        if not self._track_ids:
            return []
        squared, rows = self._index.search(embedding.reshape(1, -1), min(count, len(self._track_ids)))
        return [(self._track_ids[row], float(gap) ** 0.5) for row, gap in zip(rows[0], squared[0], strict=True)]

    def near_track(self, track_id: str, count: int) -> list[tuple[str, float]]:
        """The same for a track, leaving out the track itself."""
        if track_id not in self:
            raise TrackmineError(f"there is no embedded track {track_id!r}")
        found = self.near_embedding(self._index.reconstruct(self._rows[track_id]), count + 1)
        return [match for match in found if match[0] != track_id][:count]
