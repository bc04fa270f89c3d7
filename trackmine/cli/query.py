"""`trackmine query`."""

import argparse
import sys

from trackmine.errors import TrackmineError

_FORMATS = ("table", "csv", "json", "jsonl", "parquet")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("sql", metavar="SQL", help="One query that reads. SHOW TABLES lists what there is.")
    parser.add_argument(
        "--format", choices=_FORMATS, help="Default: the ending of --out, a table on a terminal, or CSV in a pipe."
    )
    parser.add_argument("--out", metavar="FILE", help="A new file for the answer.")


def execute(arguments: argparse.Namespace) -> int:
    import pyarrow.parquet as pq

    from trackmine.files import Location
    from trackmine.store import answers
    from trackmine.store.run import open_run

    writers = {
        "table": answers.write_table,
        "csv": answers.write_csv,
        "json": answers.write_json,
        "jsonl": answers.write_json_lines,
    }
    form = _format(arguments)
    with open_run(arguments.run).stream(arguments.sql) as answer:
        if not arguments.out:
            writers[form](answer, sys.stdout)
            return 0
        if (out := Location.of(arguments.out)).exists():
            raise TrackmineError(f"{out} exists; remove it or choose another --out")
        with out.staged() as path:
            if form == "parquet":
                with pq.ParquetWriter(path, answer.schema, compression="zstd") as writer:
                    for batch in answer:
                        writer.write_batch(batch)
            else:
                with path.open("w", encoding="utf-8", newline="") as text:
                    writers[form](answer, text)
    return 0


def _format(arguments: argparse.Namespace) -> str:
    if not arguments.out:
        if arguments.format == "parquet":
            raise TrackmineError("Parquet goes to a file: add --out FILE.parquet")
        return arguments.format or ("table" if sys.stdout.isatty() else "csv")
    form = arguments.format or arguments.out.rpartition(".")[2].lower()
    if form not in _FORMATS:
        raise TrackmineError(f"{arguments.out} does not end in .csv, .json, .jsonl or .parquet; add --format")
    return form
