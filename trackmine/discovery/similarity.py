"""Which tracks look alike: the nearest to a given one, and a 2D map of them all."""

import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from trackmine.discovery.neighbours import CentredEmbeddings, directions, rows_by_label
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_version
from trackmine.models.embedder import Embedder
from trackmine.store.embedders import table_embedder
from trackmine.store.embeddings import read_run_embeddings
from trackmine.store.run import Run

_PERPLEXITY = 30
_ITERATIONS = 400
_FEWEST_FOR_TSNE = 10


class TrackIndex:
    """An exact search by the distance between centred, normalised embeddings, from 0 to 2. It copies none of them.

    Centring takes out what all tracks of a run share, such as its light and its blur.
    """

    def __init__(self, track_ids: Sequence[str], embeddings: np.ndarray) -> None:
        self._track_ids, self._embeddings = track_ids, embeddings
        self._rows = {track_id: row for row, track_id in enumerate(track_ids)}
        self._centred = CentredEmbeddings(embeddings) if len(embeddings) else None

    def __contains__(self, track_id: str) -> bool:
        return track_id in self._rows

    def near_embedding(self, embedding: np.ndarray, count: int) -> list[tuple[str, float]]:
        """List track ids and distances, nearest first."""
        if self._centred is None or count < 1:
            return []
        if embedding.size != self._embeddings.shape[1]:
            raise TrackmineError(f"the tracks have {self._embeddings.shape[1]} dimensions, the query {embedding.size}")
        cosines = self._centred.dot(self._centred.directions(embedding.reshape(1, -1))[0])
        return [(self._track_ids[row], max(2 - 2 * float(cosines[row]), 0) ** 0.5) for row in best_rows(cosines, count)]

    def near_track(self, track_id: str, count: int) -> list[tuple[str, float]]:
        """List the nearest to a track, without the track itself."""
        if track_id not in self:
            raise TrackmineError(f"there is no embedded track {track_id!r}")
        found = self.near_embedding(self._embeddings[self._rows[track_id]], count + 1)
        return [match for match in found if match[0] != track_id][:count]


class SimilarSearch:
    """Searches a run by one of its tracks, or by a picture."""

    def __init__(self, run: Run) -> None:
        tracks = read_run_embeddings(run)
        self._run, self._index = run, TrackIndex(tracks.columns["track_id"].to_pylist(), tracks.embeddings)

    def find(self, query: PathOrUrl | np.ndarray, count: int) -> list[tuple[str, float]]:
        """List track ids and distances, nearest first."""
        if isinstance(query, str) and query in self._index:
            return self._index.near_track(query, count)
        picture = self._picture(query)
        return self._index.near_embedding(self._embedder([picture])[0], count)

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
    def _embedder(self) -> Embedder:
        model = table_embedder(self._run)
        return Embedder(fetch_version(model), Engine())


def describe_matches(run: Run, matches: Sequence[tuple[str, float]], measure: str) -> pa.Table:
    """Make a table of a search's tracks, in their order. `measure` names the column of their figures."""
    return run.query(
        f"""
        SELECT track_id, figure AS "{measure}", category, cluster, sequence, representative_frame AS frame, score
        FROM (
            SELECT unnest($1::VARCHAR[]) AS track_id, unnest($2::FLOAT[]) AS figure,
                generate_subscripts($1::VARCHAR[], 1) AS place
        )
        JOIN tracks USING (track_id) JOIN categories USING (track_id) LEFT JOIN clusters USING (track_id)
        ORDER BY place
        """,
        [[track for track, _ in matches], [figure for _, figure in matches]],
    )


def best_rows(scores: np.ndarray, count: int) -> np.ndarray:
    """Give the rows of the highest scores, highest first. Of equal scores, the earlier row goes first."""
    if count < 1 or not len(scores):
        return np.arange(0)
    place = max(len(scores) - count, 0)
    rows = np.flatnonzero(scores >= np.partition(scores, place)[place])
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def map_tracks(embeddings: np.ndarray, cluster: np.ndarray, limit: int = 3000) -> tuple[np.ndarray, np.ndarray]:
    """Choose at most `limit` tracks, from every cluster. Give their rows and (n, 2) places in the unit square."""
    rows = _spread_sample(cluster, limit)
    if len(rows) < 2:
        return rows, np.full((len(rows), 2), 0.5, np.float32)
    places = _lay_out(directions(embeddings[rows], embeddings[rows].mean(axis=0, dtype=np.float64)))
    middle = (places.min(axis=0) + places.max(axis=0)) / 2
    return rows, np.clip(0.5 + (places - middle) / (np.ptp(places, axis=0).max() or 1), 0, 1).astype(np.float32)


def _spread_sample(cluster: np.ndarray, limit: int) -> np.ndarray:
    """Sample each cluster, and the outliers, by the square root of its size, so that a small one still shows."""
    turn = np.empty(len(cluster))
    for label, rows in rows_by_label(cluster + 1).items():
        turn[rows] = np.random.default_rng(label).permutation(len(rows)) / np.sqrt(len(rows))
    return np.sort(np.argsort(turn, kind="stable")[:limit])


def _lay_out(points: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    axes = np.linalg.svd(points, full_matrices=False)[2][:2]
    flat = np.pad(points @ axes.T, ((0, 0), (0, 2 - len(axes))))
    if len(points) < _FEWEST_FOR_TSNE or not flat[:, 0].std():
        return flat
    # t-SNE expects a start this small.
    start = flat / flat[:, 0].std() * 1e-4
    tsne = TSNE(perplexity=min(_PERPLEXITY, len(points) / 4), max_iter=_ITERATIONS, init=start, angle=0.8)
    with threadpool_limits(1, "openmp"):  # or its sums, and so the map, differ from run to run
        return tsne.fit_transform(points)
