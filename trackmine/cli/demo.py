"""`trackmine demo`."""

import argparse

from trackmine.cli import run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="runs/demo", metavar="RUN", help="Default: runs/demo.")
    run.add_run_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.sources.demo import demo_clip

    arguments.inputs = [demo_clip()]
    return run.execute(arguments)
