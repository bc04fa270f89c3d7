"""The commands `mine`, `run` and `demo`."""

import argparse
import shlex
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from trackmine.cli.options import add_settings, given_settings
from trackmine.cli.train import describe
from trackmine.schemas.settings.execution import ExecutionSettings
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.settings.training import TrainingSettings

if TYPE_CHECKING:
    from trackmine.pipeline.driver import Mined


def configure_mine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="Videos, image folders, KITTI, RobotCar, or globs.")
    parser.add_argument("--out", required=True, metavar="RUN", help="The run's folder. An existing run is resumed.")
    add_mining_options(parser)


def add_mining_options(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ExecutionSettings, MiningSettings)
    parser.set_defaults(beam_options=[])
    parser.epilog = "Beam's own options, such as --runner, are passed on to it."


def mining_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"beam_options": arguments.beam_options, **given_settings(arguments)}


def execute_mine(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    from trackmine.api.mine import mine
    from trackmine.cli.console import mining_progress

    with mining_progress() as progress:
        mined = mine(arguments.inputs, arguments.out, progress=progress, **mining_options(arguments))
    return summarise(mined, time.monotonic() - started, [], f"trackmine cluster {shlex.quote(arguments.out)}")


def summarise(mined: "Mined", seconds: float, more: list[str], next_command: str) -> int:
    """Print how a call ended, and give its exit status."""
    from trackmine.cli.console import clock, print_problems
    from trackmine.cli.runs import projection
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


def configure_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="Videos, image folders, KITTI, RobotCar, or globs.")
    parser.add_argument("--out", required=True, metavar="RUN", help="The run's folder. An existing run is resumed.")
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--train", action="store_true", help="Then train a detector, with the best clusters as classes."
    )
    parser.add_argument("--model", metavar="MODEL", help="Where --train puts it. Default: RUN/model.")
    add_settings(parser, ExecutionSettings, MiningSettings, TrainingSettings)
    parser.set_defaults(beam_options=[])
    parser.epilog = "Beam's own options, such as --runner, are passed on to it."


def execute_run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    from trackmine.api.mine import run
    from trackmine.cli.console import mining_progress, stage_progress

    with ExitStack() as mining:
        show_stage = stage_progress()

        def show_training(stage: str, done: float, total: int) -> None:
            mining.close()  # its bar would redraw over these lines
            show_stage(stage, done, total)

        outcome = run(
            arguments.inputs,
            arguments.out,
            train=arguments.train,
            model=arguments.model,
            progress=mining.enter_context(mining_progress()),
            training_progress=show_training,
            **mining_options(arguments),
        )
    clusters = outcome.clusters
    found = f"The unknown ones form {clusters.clusters:,} clusters, with {clusters.rare_finds:,} rare finds."
    more = [found if clusters.clusters > 1 else clusters.note, f"Gallery: {outcome.report}"]
    more += ["", *describe(outcome.trained)] if outcome.trained else []
    return summarise(outcome.mined, time.monotonic() - started, more, f"trackmine review {shlex.quote(arguments.out)}")


def configure_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="runs/demo", metavar="RUN", help="Default: runs/demo.")
    add_run_options(parser)


def execute_demo(arguments: argparse.Namespace) -> int:
    from trackmine.sources.demo import demo_clip

    arguments.inputs = [demo_clip()]
    return execute_run(arguments)
