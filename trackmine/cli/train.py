"""`trackmine train`, and what `run --train` shares with it."""

import argparse
import shlex
from typing import TYPE_CHECKING

from trackmine.cli.options import add_settings, given_settings
from trackmine.errors import TrackmineError
from trackmine.schemas.settings.training import TrainingSettings

if TYPE_CHECKING:
    from trackmine.api.train import Clusters
    from trackmine.training.model_folder import Trained

_LEARNT = 0.25  # the recall on tracks kept out below which a new class is called out


def configure_train(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", required=True, metavar="MODEL", help="The model's folder. Its job is resumed.")
    parser.add_argument(
        "--clusters",
        nargs="*",
        action="extend",
        metavar="N",
        help="Make a class of each of these clusters. With no number, of the best three.",
    )
    add_settings(parser, TrainingSettings)


def execute_train(arguments: argparse.Namespace) -> int:
    clusters, settings = _clusters(arguments.clusters), given_settings(arguments)
    from trackmine.api.train import train
    from trackmine.cli.console import stage_progress

    trained = train(arguments.runs, arguments.out, clusters=clusters, progress=stage_progress(), **settings)
    print("\n".join(describe(trained)))
    print(f"\nNext: trackmine detect {shlex.quote(arguments.out)} INPUT --out found.parquet --video found.mp4")
    return 0


def describe(trained: "Trained") -> list[str]:
    rows = [("class", "tracks taught", "kept out", "recall on those", "extra boxes a frame")]
    for each in trained.results:
        recall = "{:.0%} -> {:.0%}".format(*each.recall) if each.recall else "-"
        extras = "{:.2f} -> {:.2f}".format(*each.extra_per_frame)
        rows.append(
            (each.name + " (new)" * each.new, str(each.taught_tracks), str(each.held_out_tracks), recall, extras)
        )
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    table = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
    weak = [each.name for each in trained.results if each.new and each.recall and each.recall[1] < _LEARNT]
    if weak:
        table.append(
            f"Not learnt well: {', '.join(weak)}. Name more tracks, or raise --steps. "
            "For small things that COCO lacks, --detector faster-rcnn does better than detr."
        )
    return [*table, f"Model: {trained.model}", f"Before and after: {trained.gallery}"]


def _clusters(words: list[str] | None) -> "Clusters":
    if words in ([], ["best"]):
        return "best"
    try:
        return [int(word) for word in " ".join(words or ()).replace(",", " ").split()]
    except ValueError:
        raise TrackmineError(f"--clusters takes numbers, such as 3 7, and not {' '.join(words or ())}") from None
