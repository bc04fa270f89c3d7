"""`trackmine adapt`."""

import argparse
import shlex

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.self_learning import AdaptSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="VIDEO", help="A video, a folder, or a live stream such as rtsp://camera/main."
    )
    parser.add_argument("--class", dest="label", metavar="NAME", help="The class to learn, such as person.")
    parser.add_argument("--out", required=True, metavar="MODEL", help="The model's folder. An existing one carries on.")
    add_settings(parser, AdaptSettings)


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.adapt import adapt

    done = adapt(arguments.inputs, arguments.out, label=arguments.label, **given_settings(arguments))
    print(f"Watched {done.frames:,} frames." if done.frames else "The model has already seen all of this.")
    print(f"Class: {done.label}. Seeds tracked in all: {done.seeds:,}. The detector is in {done.out}")
    for problem in done.problems:
        print(f"  left out: {problem.uri}: {problem.cause}")
    print(f"\nNext: trackmine detect {shlex.quote(arguments.out)} VIDEO --out boxes.parquet --video boxes.mp4")
    return 1 if done.problems else 0
