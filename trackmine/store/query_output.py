"""A query's answer as text, written a batch at a time."""

import csv
import json
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TextIO

import pyarrow as pa
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trackmine.store.user_csv import as_cell

TABLE_ROWS = 100
_TABLE_CELL = 60  # characters


def write_csv(answer: pa.RecordBatchReader, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(as_cell, answer.schema.names))
    writer.writerows([as_cell(v) if isinstance(v, str) else _flat(v) for v in row] for row in _rows(answer))


def write_json(answer: pa.RecordBatchReader, out: TextIO) -> None:
    """An array with an object a line."""
    out.write("[")
    for index, line in enumerate(_objects(answer)):
        out.write(f"{',' if index else ''}\n{line}")
    out.write("\n]\n")


def write_json_lines(answer: pa.RecordBatchReader, out: TextIO) -> None:
    out.writelines(f"{line}\n" for line in _objects(answer))


def write_table(answer: pa.RecordBatchReader, out: TextIO) -> None:
    """The first rows, for a person to read."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for field in answer.schema:
        numeric = pa.types.is_integer(field.type) or pa.types.is_floating(field.type) or pa.types.is_decimal(field.type)
        table.add_column(_printable(field.name), justify="right" if numeric else "left", overflow="fold")
    console = Console(file=out, highlight=False, width=None if out.isatty() else 10_000)
    more = False
    for row in _rows(answer):
        if more := table.row_count == TABLE_ROWS:
            break
        table.add_row(*(Text("null", "dim") if value is None else _printable(str(_flat(value))) for value in row))
    console.print(table)
    if more:
        console.print(f"These are the first {TABLE_ROWS} rows; --format csv gives them all.", style="dim")


def _printable(text: str) -> Text:
    """A terminal would obey control characters, and rich would obey markup in a plain string."""
    short = text if len(text) <= _TABLE_CELL else text[: _TABLE_CELL - 1] + "…"
    return Text("".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in short))


def _objects(answer: pa.RecordBatchReader) -> Iterator[str]:
    names = answer.schema.names
    keys = [f"{name}_{index}" if name in names[:index] else name for index, name in enumerate(names)]
    return (json.dumps(dict(zip(keys, row, strict=True)), ensure_ascii=False) for row in _rows(answer))


def _rows(answer: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    for batch in answer:
        yield from zip(*map(_values, batch.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_float32(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # 0.9, not 0.8999999761581421
    if pa.types.is_integer(column.type) or pa.types.is_string(column.type):
        return column.to_pylist()
    return [_plain(value) for value in column.to_pylist()]


def _plain(value: Any) -> Any:
    """A value that JSON can hold. Binary data is given by its size."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else None
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case bytes():
            return f"<{len(value)} bytes>"
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return str(value)


def _flat(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict | bool) else value
