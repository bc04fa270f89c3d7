"""`trackmine run`."""

import argparse
import shlex
import time
from contextlib import ExitStack

from trackmine.cli import mine
from trackmine.cli.options import add_settings
from trackmine.cli.train import describe
from trackmine.schemas.settings.execution import ExecutionSettings
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.settings.training import TrainingSettings


def configure(parser: argparse.ArgumentParser) -> None:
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


def execute(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    from trackmine.api.run import run
    from trackmine.cli.console import mining_progress
    from trackmine.cli.stages import stage_progress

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
            **mine.mining_options(arguments),
        )
    clusters = outcome.clusters
    found = f"The unknown ones form {clusters.clusters:,} clusters, with {clusters.rare_finds:,} rare finds."
    more = [found if clusters.clusters > 1 else clusters.note, f"Gallery: {outcome.report}"]
    more += ["", *describe(outcome.trained)] if outcome.trained else []
    return mine.summarise(
        outcome.mined, time.monotonic() - started, more, f"trackmine review {shlex.quote(arguments.out)}"
    )
