"""`trackmine status`."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trackmine.store.status import Status


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")


def execute(arguments: argparse.Namespace) -> int:
    from rich.filesize import decimal

    from trackmine.api.status import status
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
    return 0


def projection(status: "Status") -> str:
    from rich.filesize import decimal

    from trackmine.cli.console import clock
    from trackmine.mining.pool import default_workers
    from trackmine.schemas.settings.execution import ExecutionSettings

    left = f"{status.frames_left:,} frames are left"
    if status.seconds_left is None or status.size_left is None:
        return f"{left}; once a shard is done, their time and size can be projected."
    workers = min(status.shards_left, default_workers(ExecutionSettings()))
    return (
        f"{left}, projected to take {clock(status.seconds_left / workers)} with {workers} "
        f"{'worker' if workers == 1 else 'workers'}, and {decimal(round(status.size_left))} of disk."
    )
