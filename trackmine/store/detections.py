"""The Parquet file that `detect` writes."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.tables import DETECTIONS

_MARK = {b"trackmine": b"detections"}


@contextmanager
def detections_writer(file: Location) -> Iterator[pq.ParquetWriter]:
    """The file appears when it is whole. It replaces only an earlier file of detections."""
    if file.exists() and not _is_ours(file):
        raise TrackmineError(f"{file} is in the way, and `detect` did not write it; move it or choose another --out")
    with file.staged() as path, pq.ParquetWriter(path, DETECTIONS.with_metadata(_MARK), compression="zstd") as writer:
        yield writer


def read_detections(file: Location) -> pa.Table:
    """Any Parquet file with the columns of `detect`. Only `file` may be absent."""
    try:
        with file.open() as stream:
            table = pq.read_table(stream)
        if "file" not in table.column_names:
            table = table.append_column("file", pa.nulls(len(table), pa.string()))
        if missing := [name for name in DETECTIONS.names if name not in table.column_names]:
            raise TrackmineError(f"{file} has no column {missing[0]!r}; give a file that `detect` wrote")
        table = table.select(DETECTIONS.names).cast(DETECTIONS)
    except (FileNotFoundError, IsADirectoryError):
        raise TrackmineError(f"{file}: there is no such file; give one that `detect` wrote") from None
    except pa.ArrowException as error:
        raise TrackmineError(f"{file} cannot be read as Parquet of detections: {error}") from None
    if gaps := [name for name in DETECTIONS.names if name != "file" and table[name].null_count]:
        raise TrackmineError(f"{file} has empty values in the column {gaps[0]!r}; remove those rows")
    return table


def _is_ours(file: Location) -> bool:
    try:
        with file.open() as stream:
            return _MARK.items() <= (pq.read_schema(stream).metadata or {}).items()
    except (OSError, pa.ArrowException):
        return False
