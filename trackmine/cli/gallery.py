"""The commands `report` and `review`."""

import argparse
import os
import shlex
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.report import ReportSettings, ReviewSettings


def configure_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    add_settings(parser, ReportSettings)


def execute_report(arguments: argparse.Namespace) -> int:
    from trackmine.api.gallery import report

    page = report(arguments.run, on_warning=lambda note: print(note, file=sys.stderr), **given_settings(arguments))
    print(f"Wrote {page}\nTo name what it shows: trackmine review {shlex.quote(arguments.run)}")
    return 0


def configure_review(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "--browser", action=argparse.BooleanOptionalAction, help="Open the page. Default: at a desktop's terminal."
    )
    add_settings(parser, ReviewSettings)


def execute_review(arguments: argparse.Namespace) -> int:
    from trackmine.api.gallery import review

    with (
        review(arguments.run, **given_settings(arguments)) as url,
        tempfile.TemporaryDirectory() as private,
        suppress(KeyboardInterrupt),
    ):
        print(f"Reviewing at {url}\nEach edit is saved as you make it. Ctrl-C stops.", flush=True)
        if _at_desktop() if arguments.browser is None else arguments.browser:
            # Every user can read a browser's command line, so the token goes through a file.
            (page := Path(private, "review.html")).write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
            webbrowser.open(page.as_uri())
        while True:
            time.sleep(3600)
    print(f"\nNext: trackmine export {shlex.quote(arguments.run)} --format coco --out dataset")
    return 0


def _at_desktop() -> bool:
    """Without a display, a text browser would take over the terminal."""
    return sys.stdout.isatty() and (sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()))
