"""Vectors that are slow to compute, kept by key in one Parquet file."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.files import Location

_KEYS_AT_ONCE = 16
_SAVE_SECONDS = 30.0


def read_vectors(file: Location) -> dict[str, np.ndarray]:
    """Read a cache's file. One that is missing or damaged holds nothing."""
    try:
        table = pq.read_table(pa.BufferReader(file.read_bytes()))
    except (OSError, pa.ArrowException):
        return {}
    vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return dict(zip(table["key"].to_pylist(), vectors, strict=True))


class VectorCache:
    """Computes each key's vector once. The file only saves time: it may be deleted, or be impossible to write."""

    def __init__(self, file: Location, compute: Callable[[Sequence[str]], np.ndarray]) -> None:
        self._file, self._compute, self._vectors = file, compute, read_vectors(file)

    def get(self, keys: Sequence[str], progress: Callable[[float, int], None] | None = None) -> np.ndarray:
        """Give (n, d) float32 for one or more keys. What an interrupted call has computed is kept."""
        missing = [key for key in dict.fromkeys(keys) if key not in self._vectors]
        report = progress if progress and len(missing) > _KEYS_AT_ONCE else lambda *_: None
        held, saved = len(self._vectors), time.monotonic()
        try:
            for start in range(0, len(missing), _KEYS_AT_ONCE):
                report(start, len(missing))
                batch = missing[start : start + _KEYS_AT_ONCE]
                self._vectors.update(zip(batch, self._compute(batch).astype(np.float16), strict=True))
                if time.monotonic() - saved > _SAVE_SECONDS:
                    self._save()
                    saved = time.monotonic()
            report(len(missing), len(missing))
        finally:
            if len(self._vectors) > held:
                self._save()
        return np.array([self._vectors[key] for key in keys], np.float32)

    def _save(self) -> None:
        self._vectors = dict(sorted((read_vectors(self._file) | self._vectors).items()))  # another process may add too
        matrix = np.stack(list(self._vectors.values()))
        vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        with suppress(OSError), self._file.staged() as path:
            table = pa.table({"key": list(self._vectors), "vector": vectors})
            pq.write_table(
                table, path, compression="zstd", use_dictionary=False, use_byte_stream_split=["vector.list.element"]
            )
