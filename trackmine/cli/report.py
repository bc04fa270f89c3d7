"""`trackmine report`."""

import argparse
import shlex
import sys

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.report import ReportSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    add_settings(parser, ReportSettings)


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.report import report

    page = report(arguments.run, on_warning=lambda note: print(note, file=sys.stderr), **given_settings(arguments))
    print(f"Wrote {page}\nTo name what it shows: trackmine review {shlex.quote(arguments.run)}")
    return 0
