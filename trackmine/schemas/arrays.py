"""Arrays as fields of records that are stored as JSON."""

import base64
import io
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator


def _dump(array: np.ndarray) -> str:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


def _load(value: np.ndarray | str) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else np.load(io.BytesIO(base64.b64decode(value)), allow_pickle=False)


Array = Annotated[np.ndarray, PlainValidator(_load), PlainSerializer(_dump, when_used="json")]
