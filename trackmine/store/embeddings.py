"""Embeddings as arrays."""

import numpy as np
import pyarrow as pa


def embedding_matrix(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """An `embedding` column as an (n, d) float32 array."""
    if not len(column):
        return np.zeros((0, 1), np.float32)
    import pyarrow.compute as pc

    return np.array(pc.list_flatten(column), np.float32).reshape(len(column), -1)
