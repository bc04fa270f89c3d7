"""The commands `status`, `query` and `forget`."""

import argparse
import sys
from typing import TYPE_CHECKING

from trackmine.errors import TrackmineError

if TYPE_CHECKING:
    from trackmine.store.status import Status

_FORMATS = ("table", "csv", "json", "jsonl", "parquet")
_NAMED = 5  # recordings in one line


def configure_status(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")


def execute_status(arguments: argparse.Namespace) -> int:
    from rich.filesize import decimal

    from trackmine.api.runs import status
    from trackmine.cli.console import print_problems

    found = status(arguments.run)
    print(f"Shards: {found.shards_done:,} done, {found.shards_failed:,} failed, {found.shards_left:,} left\n")
    for label, value in [*found.statistics.rows(), ("on disk", decimal(found.size))]:
        print(f"{label:<16}{value:>12}")
    if total := sum(found.stage_seconds.values()):
        print(f"\n{'stage':<16}{'seconds':>12}{'ms a frame':>12}{'share':>8}")
        for stage, seconds in [*found.stage_seconds.items(), ("all", total)]:
            print(f"{stage:<16}{seconds:>12,.1f}{1000 * seconds / found.frames_mined:>12.0f}{seconds / total:>8.0%}")
    if found.shards_left:
        print(f"\n{projection(found)}")
    if found.problems:
        print_problems(found.problems, limit=None)
    unplaced = (
        f"{each.sequence}, frame {each.frame}: {each.name or 'no name'} ({each.track_id})" for each in found.unplaced
    )
    lists = {
        "Masked, as a share of all pixels": [f"{share:>8.1%}  {why}" for why, share in found.masked.items()],
        "Dropped": [f"{count:>8,}  {why}" for why, count in found.dropped.items()],
        "Recordings that gave no track": found.empty,
        "Outdated tables, which the same `mine` command writes again": found.outdated,
        "Latest jobs": [str(job) for job in found.jobs],
        "Workers' logs of the failed shards": found.logs,
        "No longer at their paths": [f"{each.name}: {each.uri}" for each in found.missing],
        "Edits that found no track when their footage was mined again": list(unplaced),
    }
    for title, lines in lists.items():
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")
    return 0


def configure_forget(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "sequences", metavar="SEQUENCE", nargs="+", help="Its name in the table sequences, or its path."
    )


def execute_forget(arguments: argparse.Namespace) -> int:
    from trackmine.api.runs import forget
    from trackmine.store.names import count_tracks

    gone = forget(arguments.run, arguments.sequences)
    print(
        f"Forgot {', '.join(gone.sequences)}: {count_tracks(gone.tracks)}, of which {gone.named_tracks:,} had a name."
    )
    return 0


def empty_recordings(status: "Status") -> list[str]:
    """Give the line that names the recordings with no track, if there are any."""
    names, more = ", ".join(status.empty[:_NAMED]), len(status.empty) - _NAMED
    listed = f"{names} and {more:,} more" if more > 0 else names
    return [f"No track was found in {listed}. `trackmine status` says what was masked or dropped."] if names else []


def projection(status: "Status") -> str:
    from rich.filesize import decimal

    from trackmine.cli.console import clock
    from trackmine.schemas.settings.execution import ExecutionSettings
    from trackmine.workers.pool import default_workers

    left = f"{status.frames_left:,} frames are left"
    if status.seconds_left is None or status.size_left is None:
        return f"{left}; once a shard is done, their time and size can be projected."
    workers = min(status.shards_left, default_workers(ExecutionSettings()))
    return (
        f"{left}, projected to take {clock(status.seconds_left / workers)} with {workers} "
        f"{'worker' if workers == 1 else 'workers'}, and {decimal(round(status.size_left))} of disk."
    )


def configure_query(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("sql", metavar="SQL", help="One query that reads. SHOW TABLES lists what there is.")
    parser.add_argument(
        "--format", choices=_FORMATS, help="Default: the ending of --out, a table on a terminal, or CSV in a pipe."
    )
    parser.add_argument("--out", metavar="FILE", help="A new file for the answer.")


def execute_query(arguments: argparse.Namespace) -> int:
    import pyarrow.parquet as pq

    from trackmine.files import Location
    from trackmine.store import query_output
    from trackmine.store.run import open_run

    writers = {
        "table": query_output.write_table,
        "csv": query_output.write_csv,
        "json": query_output.write_json,
        "jsonl": query_output.write_json_lines,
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
