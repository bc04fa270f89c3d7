"""`trackmine similar`."""

import argparse
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("query", metavar="TRACK_ID|IMAGE", help="A track, or a close crop of one object.")
    parser.add_argument("--count", type=int, default=10, metavar="N", help="How many tracks to list. Default: 10.")


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.similar import similar
    from trackmine.store.answers import write_csv, write_table

    matches = similar(arguments.run, arguments.query, arguments.count)
    (write_table if sys.stdout.isatty() else write_csv)(matches.to_reader(), sys.stdout)
    return 0
