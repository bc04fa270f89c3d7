"""Embeddings as arrays, checked, from a run or from any Parquet table."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.store.embedders import require_one_embedder
from trackmine.store.run import Run

_BATCH_ROWS = 16_384
_LARGEST = 1e15  # beyond it, squared distances overflow float32


@dataclass(frozen=True)
class EmbeddedTracks:
    """Tracks in the order of their ids, so that no result depends on how they were stored."""

    columns: pa.Table
    """`track_id`, and whatever else was read beside the embeddings."""
    embeddings: np.ndarray
    """(n, d) float32, mapped from a temporary file so that it need not fit in memory."""
    source_rows: np.ndarray
    """Where each track stood in its source."""


def embedding_matrix(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Turn an `embedding` column into an (n, d) float32 array."""
    if not len(column):
        return np.zeros((0, 1), np.float32)
    with np.errstate(over="ignore"):
        return np.array(pc.list_flatten(column).to_numpy(zero_copy_only=False), np.float32).reshape(len(column), -1)


def read_run_embeddings(run: Run, condition: str = "true") -> EmbeddedTracks:
    """Read the tracks that meet an SQL condition of ours, with their `score`."""
    require_one_embedder(run)
    with run.stream(
        f"SELECT track_id, score, embedding FROM embeddings JOIN tracks USING (track_id) WHERE {condition}"
    ) as batches:
        return _spool(batches, batches.schema, run.root / "embeddings")


def read_table_embeddings(location: Location) -> EmbeddedTracks:
    """Read the rows of a Parquet file with `track_id` and `embedding`."""
    try:
        with location.open() as stream:
            # Without these two, a whole row group is held at once, and a file may be one row group.
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            schema = _embedding_columns(file.schema_arrow, location)
            return _spool(file.iter_batches(_BATCH_ROWS, columns=schema.names), schema, location)
    except FileNotFoundError:
        raise TrackmineError(f"{location}: there is no such file") from None
    except pa.ArrowException as error:
        raise TrackmineError(f"{location} cannot be read as Parquet: {error}") from None


def _embedding_columns(schema: pa.Schema, location: Location) -> pa.Schema:
    if missing := [name for name in ("track_id", "embedding") if schema.names.count(name) != 1]:
        raise TrackmineError(f"{location} needs one column {missing[0]!r}; it has {', '.join(schema.names)}")
    kind = schema.field("embedding").type
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    if not is_list or not (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)):
        raise TrackmineError(f"{location}: embedding must be a list of numbers in each row, and is {kind}")
    identity = schema.field("track_id").type
    identity = identity.value_type if pa.types.is_dictionary(identity) else identity
    return pa.schema(
        [("track_id", pa.large_string() if identity == pa.string_view() else identity), ("embedding", kind)]
    )


def _spool(batches: Iterable[pa.RecordBatch], schema: pa.Schema, source: Location) -> EmbeddedTracks:
    others = schema.remove(schema.get_field_index("embedding"))
    parts, width = [], 0
    with tempfile.TemporaryFile() as unsorted, tempfile.TemporaryFile() as in_order:
        for batch in filter(len, batches):
            vectors = _checked(batch, width, source)
            width = vectors.shape[1]
            unsorted.write(vectors.data)
            parts.append(batch.select(others.names).cast(others))
        columns = pa.Table.from_batches(parts, others)
        order = pc.sort_indices(columns["track_id"]).to_numpy().astype(np.int64)
        columns = columns.take(order)
        _require_distinct(columns["track_id"], source)
        if not len(order):
            return EmbeddedTracks(columns, np.zeros((0, 1), np.float32), order)
        embeddings = np.asarray(np.memmap(in_order, np.float32, "w+", shape=(len(order), width)))
        unsorted.seek(0)
        for places in np.split(np.argsort(order), range(_BATCH_ROWS, len(order), _BATCH_ROWS)):
            embeddings[places] = np.frombuffer(unsorted.read(len(places) * width * 4), np.float32).reshape(-1, width)
    return EmbeddedTracks(columns, embeddings, order)


def _checked(batch: pa.RecordBatch, width: int, source: Location) -> np.ndarray:
    def refuse(faulty: np.ndarray, fault: str) -> None:
        if faulty.any():
            track_id = batch["track_id"][int(faulty.argmax())].as_py()
            raise TrackmineError(f"{source}: the embedding of track {track_id!r} {fault}; remove or recompute it")

    lengths = pc.list_value_length(batch["embedding"]).fill_null(0).to_numpy()
    refuse(lengths == 0, "is missing")
    width = width or int(np.bincount(lengths).argmax())
    refuse(lengths != width, f"does not have {width} numbers, as others do")
    vectors = embedding_matrix(batch["embedding"])
    refuse(~(np.abs(vectors) < _LARGEST).all(axis=1), f"holds a NaN, a null, an infinity or a number past {_LARGEST:g}")
    return vectors


def _require_distinct(sorted_ids: pa.ChunkedArray, source: Location) -> None:
    if sorted_ids.null_count:
        raise TrackmineError(f"{source}: {sorted_ids.null_count} rows have no track_id; give each row its own")
    later = sorted_ids[1:]
    if len(repeated := later.filter(pc.equal(later, sorted_ids[: len(later)]))):
        raise TrackmineError(f"{source}: the track_id {repeated[0].as_py()!r} is on several rows; give each its own")
