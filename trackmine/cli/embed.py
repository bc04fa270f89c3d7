"""`trackmine embed`."""

import argparse

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.discovery import EmbedSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    add_settings(parser, EmbedSettings)


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.embed import embed

    done = embed(arguments.run, **given_settings(arguments))
    if done.sequences:
        print(f"Sequences embedded with {done.embedder}: {done.sequences:,}. Next: trackmine cluster {arguments.run}")
    else:
        print(f"Every track already has an embedding from {done.embedder}.")
    return 0
