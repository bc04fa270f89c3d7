"""CSV files as people and spreadsheets save them, and text that a spreadsheet will not run."""

import csv
import io
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import islice

from trackmine.errors import TrackmineError
from trackmine.files import Location

STANDARD_INPUT = Location("standard input")

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 20  # rows; titles and notes may stand above it
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Row(dict[str, str]):
    """A row's cells by column, and the line of the file on which it ends."""

    line: int


def as_cell(text: str) -> str:
    """Guard a CSV cell's text with an apostrophe, so that a spreadsheet will not run it."""
    return f"'{text}" if _FORMULA.match(text) else text


def read_user_text(location: Location) -> str:
    try:
        return (sys.stdin.buffer.read() if location is STANDARD_INPUT else location.read_bytes()).decode("utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):
        raise TrackmineError(f"{location}: there is no such file") from None
    except UnicodeDecodeError:
        raise TrackmineError(f'{location} is not UTF-8 text; save it as UTF-8, or as "CSV UTF-8"') from None


def read_user_csv(location: Location, required_columns: Sequence[str]) -> list[Row]:
    """Read the rows of a file, as trimmed text. An empty cell is "", and columns are spelt like `track_id`.

    The header is the first row that has the required columns, under whichever separator gives one.
    """
    text, fault = read_user_text(location), ""
    for separator in _SEPARATORS:
        lines = _lines(location, text, separator)
        try:
            headers = ([_column(cell) for cell in cells] for _, cells in islice(lines, _HEADER_WITHIN))
            header = next((header for header in headers if set(required_columns) <= set(header)), None)
        except TrackmineError as error:
            fault = fault or f" ({error})"
            continue
        if header is not None:
            return list(_rows(location, header, lines))
    raise TrackmineError(
        f"{location} needs a header row with the columns {', '.join(required_columns)}; "
        f"it starts with {text.lstrip()[:80].partition(chr(10))[0].strip()!r}{fault}"
    )


def _lines(location: Location, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(trimmed := [cell.strip() for cell in cells]):
                yield reader.line_num, trimmed
    except csv.Error as error:
        raise TrackmineError(f"{location}, line {reader.line_num}: {error}; check its quotation marks") from None


def _rows(location: Location, header: list[str], lines: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise TrackmineError(f"{location} has two columns called {repeated[0]!r}; keep one")
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise TrackmineError(
                f"{location}, line {line}: {len(cells)} cells under {len(header)} columns; "
                "put quotation marks around a value that holds the separator"
            )
        if _column(cells[0]) == header[0] and [_column(cell) for cell in cells] == header:
            continue  # where two files were joined
        padded = cells + [""] * len(header)
        row = Row((column, _from_cell(cell)) for column, cell in zip(header, padded, strict=False) if column)
        row.line = line
        yield row


def _column(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.casefold())


def _from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
