"""The tracks that look most like a track or a picture."""

import os
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from trackmine.discovery.search import TrackIndex
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.store.embedders import table_embedder
from trackmine.store.embeddings import read_run_embeddings
from trackmine.store.run import Run, open_run

if TYPE_CHECKING:
    from trackmine.models.embedder import Embedder

_DESCRIBE = """
    SELECT track_id, distance, category, cluster, sequence, representative_frame AS frame, score
    FROM (
        SELECT unnest($1::VARCHAR[]) AS track_id, unnest($2::FLOAT[]) AS distance, generate_subscripts($1, 1) AS place
    )
    JOIN tracks USING (track_id) JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)
    ORDER BY place
"""


class TrackSearch:
    """A run's embeddings, loaded once for many searches."""

    def __init__(self, run: PathOrUrl | Run) -> None:
        self._run = open_run(run)
        tracks = read_run_embeddings(self._run)
        self._index = TrackIndex(tracks.columns["track_id"].to_pylist(), tracks.embeddings)

    def similar(self, query: PathOrUrl | np.ndarray, count: int = 10) -> pa.Table:
        """The nearest tracks to a track id, an image file or an RGB array, which shows one object cropped closely."""
        if count < 1:
            raise TrackmineError(f"count = {count}: ask for at least one track")
        if isinstance(query, str) and query in self._index:
            matches = self._index.near_track(query, count)
        else:
            picture = self._picture(query)
            matches = self._index.near_embedding(self._embedder([picture])[0], count)
        return self._run.query(_DESCRIBE, [[match[0] for match in matches], [match[1] for match in matches]])

    def _picture(self, query: PathOrUrl | np.ndarray) -> np.ndarray:
        from trackmine.sources.images.decoding import as_rgb, read_picture

        if not isinstance(query, np.ndarray):
            if not Location.of(query).exists():
                raise TrackmineError(f"{os.fspath(query)!r} is neither a track of {self._run.root} nor an image file")
            query = read_picture(Location.of(query))
        if query.dtype != np.uint8 or query.ndim < 2 or query.shape[2:] not in ((), (3,)) or not query.size:
            raise TrackmineError(f"a picture is uint8 of shape (height, width, 3), not {query.dtype} {query.shape}")
        return as_rgb(query, (query.shape[1], query.shape[0]))

    @cached_property
    def _embedder(self) -> "Embedder":
        from trackmine.inference.apart import call_apart
        from trackmine.inference.engine import Engine
        from trackmine.inference.remote import fetch_weights
        from trackmine.models.embedder import load_embedder

        model = table_embedder(self._run)
        weights = fetch_weights(model.id, model.revision)
        call_apart("embedder:convert_embedder", weights)
        return load_embedder(weights, Engine())


def similar(run: PathOrUrl | Run, query: PathOrUrl | np.ndarray, count: int = 10) -> pa.Table:
    """One search. For several, keep a `TrackSearch`."""
    return TrackSearch(run).similar(query, count)
