"""A track's embedding, from its stored crops."""

import io
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.tables import EMBEDDINGS

_CROPS_AT_ONCE = 256


def embed_tracks(crops: Location, embedder: Callable[[Sequence[np.ndarray]], np.ndarray]) -> Iterator[pa.RecordBatch]:
    """Rows of `embeddings` for a file of `crops`. A track takes the embedding of its crop nearest to their mean."""
    with crops.open() as stream:
        file = pq.ParquetFile(stream)
        counts = file.read(["track_id"])["track_id"].value_counts()
        expected = dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True))
        unfinished: dict[str, list[np.ndarray]] = {}
        for batch in file.iter_batches(_CROPS_AT_ONCE, columns=["track_id", "crop"]):
            ids, finished = batch["track_id"].to_pylist(), {}
            vectors = embedder([_decode(crop, crops) for crop in batch["crop"].to_pylist()])
            for track_id, vector in zip(ids, vectors, strict=True):
                unfinished.setdefault(track_id, []).append(vector.copy())
                if len(unfinished[track_id]) == expected[track_id]:
                    own = np.stack(unfinished.pop(track_id))
                    finished[track_id] = own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()]
            yield pa.record_batch([list(finished), list(finished.values())], schema=EMBEDDINGS)


def _decode(jpeg: bytes, source: Location) -> np.ndarray:
    try:
        return np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB"))
    except OSError:
        raise TrackmineError(f"{source} holds a crop that is not a whole JPEG; mine its recording again") from None
