"""Arrays as fields of records that are stored as JSON."""

import base64
import io
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

_PREAMBLE = 10  # bytes of a .npy file before its header, which is one line


def _dump(array: np.ndarray) -> str:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


def _load(value: np.ndarray | str) -> np.ndarray:
    """As `np.load`, which would spend half of stitching's time on parsing the same few headers."""
    if isinstance(value, np.ndarray):
        return value
    content = base64.b64decode(value)
    start = content.index(b"\n", _PREAMBLE) + 1
    shape, by_column, dtype = _layout(content[:start])
    return np.frombuffer(content, dtype, offset=start).reshape(shape, order="F" if by_column else "C").copy("K")


@lru_cache(maxsize=4096)
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    np.lib.format.read_magic(file := io.BytesIO(header))
    return np.lib.format.read_array_header_1_0(file)


Array = Annotated[np.ndarray, PlainValidator(_load), PlainSerializer(_dump, when_used="json")]
