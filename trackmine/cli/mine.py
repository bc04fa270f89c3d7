"""`trackmine mine`, and what `run` and `demo` share with it."""

import argparse
import shlex
import time
from typing import TYPE_CHECKING, Any

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.execution import ExecutionSettings
from trackmine.schemas.settings.mining import MiningSettings

if TYPE_CHECKING:
    from trackmine.pipeline.driver import Mined


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="Videos, image folders, KITTI, RobotCar, or globs.")
    parser.add_argument("--out", required=True, metavar="RUN", help="The run's folder. An existing run is resumed.")
    add_mining_options(parser)


def add_mining_options(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ExecutionSettings, MiningSettings)
    parser.set_defaults(beam_options=[])
    parser.epilog = "Beam's own options, such as --runner, are passed on to it."


def mining_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"beam_options": arguments.beam_options, **given_settings(arguments)}


def execute(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    from trackmine.api.mine import mine
    from trackmine.cli.console import mining_progress

    with mining_progress() as progress:
        mined = mine(arguments.inputs, arguments.out, progress=progress, **mining_options(arguments))
    return summarise(mined, time.monotonic() - started, [], f"trackmine cluster {shlex.quote(arguments.out)}")


def summarise(mined: "Mined", seconds: float, more: list[str], next_command: str) -> int:
    """Print how a call ended, and give its exit status."""
    from trackmine.cli.console import clock, print_problems
    from trackmine.cli.status import projection
    from trackmine.store.status import run_status

    status = run_status(mined.run)
    totals = status.statistics
    print(f"Mined {mined.frames:,} frames in {clock(seconds)}." if mined.frames else "Nothing new was mined.")
    print(
        f"The run holds {totals.tracks:,} tracks from {totals.frames:,} frames: "
        f"{totals.known_tracks:,} of known classes and {totals.unknown_tracks:,} unknown."
    )
    for line in ([projection(status)] if status.shards_left else []) + more:
        print(line)
    if mined.problems:
        print_problems(mined.problems)
    print(f"\nNext: {next_command}")
    return 1 if mined.problems else 0
