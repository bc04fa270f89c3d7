"""`trackmine demo`."""

import argparse

from trackmine.cli import mine, run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="runs/demo", metavar="RUN", help="Default: runs/demo.")
    mine.add_mining_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.sources.demo import demo_clip

    arguments.inputs = [demo_clip()]
    return run.execute(arguments)
