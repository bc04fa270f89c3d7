"""`trackmine query`."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("sql", metavar="SQL")


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.store.run import open_run

    print(open_run(arguments.run).query(arguments.sql))
    return 0
