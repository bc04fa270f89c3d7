"""The `trackmine` command."""

import argparse
import logging
import os
import sys
from importlib import import_module

from trackmine import __version__
from trackmine.errors import TrackmineError

# Each is a module here, with `configure(parser)` and `execute(arguments) -> exit status`.
COMMANDS = {
    "demo": "try everything on a clip that comes with trackmine",
    "run": "mine, cluster and report",
    "mine": "turn video into tracks",
    "status": "show how far a run has come, and its statistics",
    "cluster": "cluster the unknown tracks of a run, or any table of embeddings",
    "similar": "list the tracks that look most like a track or a picture",
    "embed": "recompute the embeddings of a run from its stored crops",
    "train-embedding": "train the triplet embedding and the similarity network on COCO-format labels",
    "report": "write a static gallery of a run",
    "review": "name and correct tracks in the browser",
    "name": "name tracks, or mark them as wrong or junk",
    "query": "run SQL over a run's tables",
    "export": "write a data set in COCO, YOLO, MOT or KITTI format",
    "train": "train a detector on the known and the named tracks of runs",
    "adapt": "teach a small detector one camera, with no labels",
    "detect": "run a trained detector, or the oracle, over video or images",
    "evaluate": "score tracks, clusters or detections against your own labels",
}


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="trackmine", description="Mine object tracks from unlabelled video, and discover new kinds of object."
    )
    parser.add_argument("--version", action="version", version=f"trackmine {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            module = import_module(f"trackmine.cli.{name.replace('-', '_')}")
            module.configure(command)
    arguments, unknown = parser.parse_known_args(words)
    if "beam_options" in arguments:
        arguments.beam_options = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    _show_notes()
    try:
        return module.execute(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 141
    except (TrackmineError, OSError) as error:
        print(f"trackmine: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("trackmine: interrupted; the same command carries on", file=sys.stderr)
        return 130


def _show_notes() -> None:
    """Trackmine's own notes go to the error stream, and no library's."""

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print(record.getMessage(), file=sys.stderr)  # looked up each time, since a progress bar redirects it

    logger = logging.getLogger("trackmine")
    logger.handlers, logger.propagate = [Notes()], False
    logger.setLevel(logging.INFO)
