"""Finding tracks by words, in a run of any size.

The text-image model is too slow for every track. It embeds a sample that covers the run, and a regression from the
run's own embeddings estimates its vector for the others. Each search then has it check the best estimates.
"""

import hashlib
import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import faiss
import numpy as np
from PIL import Image

from trackmine.cores import usable_threads
from trackmine.discovery.neighbours import batches, directions, find_neighbours, sample_rows
from trackmine.discovery.similarity import best_rows
from trackmine.discovery.vocabulary import word_vectors
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_weights
from trackmine.models.siglip import TextImageModel
from trackmine.progress import Progress, silent
from trackmine.schemas.settings.discovery import SearchSettings, TextModelSettings
from trackmine.store.context_crops import read_context_crops
from trackmine.store.edit_log import STANDING_SQL
from trackmine.store.embeddings import read_run_embeddings
from trackmine.store.run import Run
from trackmine.store.vector_cache import VectorCache

_FORMAT = 1  # of what is kept under work/search, and of the method that makes it
_POOL = 20_000  # tracks from which the sample is chosen
_REMOTE_SHARE = 0.1  # of the sample, for the tracks that are least like the rest of it
_KMEANS_STEPS = 8
_COMPONENTS = 128
_SHARPNESS, _RIDGE = 1.0, 0.1  # of the kernel exp(sharpness · (cosine - 1)), and its regulariser


def load_text_model(settings: TextModelSettings) -> TextImageModel:
    return TextImageModel(fetch_weights(settings.text_model), Engine.choose(settings, usable_threads()))


def crop_vectors(run: Run, model: TextImageModel) -> VectorCache:
    """Open the cache of the model's vectors of a run's tracks, by track id. Naming and search share it."""

    def embed(track_ids: Sequence[str]) -> np.ndarray:
        with run.connect() as connection:
            crops = {crop.track_id: crop for crop in read_context_crops(connection, track_ids)}
        if lacking := set(track_ids) - crops.keys():
            raise TrackmineError(f"{run.root} has no crop of the track {min(lacking)!r}")
        pictures = [np.asarray(Image.open(io.BytesIO(crops[track].jpeg)).convert("RGB")) for track in track_ids]
        return model.embed_objects(pictures, np.array([crops[track].box for track in track_ids]))

    return VectorCache(_folder(run) / f"crops-{_FORMAT}-{model.version.revision}.parquet", embed)


def _folder(run: Run) -> Location:
    return run.work / "search"


@dataclass(frozen=True)
class TextIndex:
    """An estimate of every track's vector in the text-image space: `mean + coordinates @ basis`."""

    track_ids: np.ndarray
    sample: np.ndarray
    """The rows that the model itself has embedded."""
    mean: np.ndarray
    basis: np.ndarray
    coordinates: np.ndarray
    """(n, at most 128) float16."""

    @classmethod
    def fit(cls, ids: np.ndarray, embeddings: np.ndarray, sample: np.ndarray, targets: np.ndarray) -> "TextIndex":
        """Fit a kernel ridge regression from the sample's embeddings to `targets`, and apply it to every track."""
        centre, mean = embeddings[sample].mean(axis=0, dtype=np.float64), targets.mean(axis=0)
        anchors = directions(embeddings[sample], centre)

        def kernel(points: np.ndarray) -> np.ndarray:
            return np.exp(_SHARPNESS * (points @ anchors.T - 1))

        basis = np.linalg.svd(targets - mean, full_matrices=False)[2][:_COMPONENTS]
        weights = np.linalg.solve(kernel(anchors) + _RIDGE * np.eye(len(sample)), (targets - mean) @ basis.T)
        coordinates = np.empty((len(ids), len(basis)), np.float16)
        for batch in batches(len(ids)):
            coordinates[batch] = kernel(directions(embeddings[batch], centre)) @ weights.astype(np.float32)
        return cls(ids, sample, mean, basis, coordinates)

    def estimate(self, query: np.ndarray) -> np.ndarray:
        """Estimate every track's cosine to a text's vector."""
        direction = self.basis @ query
        parts = [self.coordinates[batch].astype(np.float32) @ direction for batch in batches(len(self.track_ids))]
        return np.concatenate(parts) + self.mean @ query


def covering_sample(embeddings: np.ndarray, size: int) -> np.ndarray:
    """Choose at most `size` rows: the nearest to k-means centres, and then the remotest, for the rare kinds."""
    if len(embeddings) <= size:
        return np.arange(len(embeddings))
    rows, spare = sample_rows(len(embeddings), max(_POOL, 2 * size)), round(_REMOTE_SHARE * size)
    centre = embeddings[rows].mean(axis=0, dtype=np.float64)
    points = directions(embeddings[rows], centre)
    means = faiss.Kmeans(points.shape[1], size - spare, niter=_KMEANS_STEPS, min_points_per_centroid=1)
    means.train(points)
    typical = rows[np.unique(find_neighbours(means.centroids, 1, points).rows)]
    return np.union1d(typical, _remotest(embeddings, centre, typical, spare))


def _remotest(embeddings: np.ndarray, centre: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """Choose rows of all the tracks by farthest-point sampling, starting from the `chosen` ones."""
    anchors = directions(embeddings[chosen], centre)
    parts = [(directions(embeddings[batch], centre) @ anchors.T).max(axis=1) for batch in batches(len(embeddings))]
    cosines = np.concatenate(parts)
    rows = best_rows(-cosines, _POOL)
    points, cosines, picks = directions(embeddings[rows], centre), cosines[rows], []
    for _ in range(count):
        picks.append(int(cosines.argmin()))
        cosines = np.maximum(cosines, points @ points[picks[-1]])
    return rows[picks]


class TextSearch:
    """Searches a run by words. The first search indexes it, and the run keeps the index until its tracks change."""

    def __init__(self, run: Run, progress: Progress | None = None, settings: SearchSettings | None = None) -> None:
        self._run, self._settings = run, settings or SearchSettings()
        self._progress = progress or silent
        self._held: tuple[str, TextIndex | None] = ("", None)

    def find(self, text: str, count: int) -> list[tuple[str, float]]:
        """List track ids and their cosines to `text`, best first. A larger count extends the same list.

        Junk is left out, and so are tracks that the user has rejected as `text`.
        """
        if not (text := " ".join(text.split())) or not text.isprintable():
            raise TrackmineError(f'{text!r} is nothing to search for; give some words, such as "traffic cone"')
        [query] = word_vectors(self._model, [text])
        if (index := self._index()) is None:
            return []
        matches = index.estimate(query)
        refused = self._run.query(
            f"SELECT track_id FROM ({STANDING_SQL}) "
            "WHERE verdict = 'junk' OR verdict = 'rejected' AND lower(name) = lower(?)",
            [text],
        )
        matches[np.isin(index.track_ids, np.array(refused["track_id"].to_pylist(), str))] = -np.inf
        unseen = matches.copy()
        unseen[index.sample] = -np.inf
        best = best_rows(unseen, self._settings.rerank)
        seen = np.concatenate([index.sample, best[np.isfinite(unseen[best])]])
        cosines = self._crops.get(index.track_ids[seen].tolist(), partial(self._progress, "Checking matches")) @ query
        matches[seen] = np.where(np.isfinite(matches[seen]), cosines, -np.inf)
        found = best_rows(matches, count)
        return [(str(index.track_ids[row]), float(matches[row])) for row in found[np.isfinite(matches[found])]]

    @cached_property
    def _model(self) -> TextImageModel:
        return load_text_model(self._settings)

    @cached_property
    def _crops(self) -> VectorCache:
        return crop_vectors(self._run, self._model)

    def _index(self) -> TextIndex | None:
        folder = self._run.root / "embeddings"
        files = [(name, folder.filesystem.ukey((folder / name).path)) for name in folder.names()]
        facts = [_FORMAT, self._model.version.revision, self._settings.index_size, _REMOTE_SHARE, files]
        key, file = hashlib.sha1(repr(facts).encode()).hexdigest(), _folder(self._run) / "index.npz"
        if self._held[0] != key:
            self._held = key, _read_index(file, key) or self._build_index(file, key)
        return self._held[1]

    def _build_index(self, file: Location, key: str) -> TextIndex | None:
        tracks = read_run_embeddings(self._run)
        if not len(tracks.embeddings):
            return None
        ids = np.array(tracks.columns["track_id"].to_pylist())
        sample = covering_sample(tracks.embeddings, self._settings.index_size)
        targets = self._crops.get(ids[sample].tolist(), partial(self._progress, "Indexing tracks, once"))
        index = TextIndex.fit(ids, tracks.embeddings, sample, targets)
        with suppress(OSError), file.staged() as path, path.open("wb") as stream:  # the run may be read-only
            np.savez(stream, key=key, **vars(index))
        return index


def _read_index(file: Location, key: str) -> TextIndex | None:
    try:
        with file.open() as stream, np.load(stream, allow_pickle=False) as arrays:
            return (
                TextIndex(**{name: arrays[name] for name in arrays if name != "key"}) if arrays["key"] == key else None
            )
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None
