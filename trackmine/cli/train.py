"""`trackmine train`, and what `run --train` shares with it."""

import argparse
import shlex
from typing import TYPE_CHECKING

from trackmine.cli.options import add_settings, given_settings
from trackmine.errors import TrackmineError
from trackmine.schemas.settings.training import TrainingSettings

if TYPE_CHECKING:
    from trackmine.training.model_folder import Trained
    from trackmine.training.parts import Clusters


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
    from trackmine.cli.console import ProgressDisplay

    with ProgressDisplay() as show:
        trained = train(arguments.runs, arguments.out, clusters=clusters, progress=show, **settings)
    print("\n".join(describe(trained)))
    if any(each.new and each.usable is False for each in trained.results):
        print(f"\nNext: trackmine review {shlex.quote(arguments.runs[0])}")
    else:
        print(f"\nNext: trackmine detect {shlex.quote(arguments.out)} INPUT --out found.parquet --video found.mp4")
    return 0


def describe(trained: "Trained") -> list[str]:
    """The validation as a table, and plain words on each new class that is not usable."""
    rows = [("class", "tracks", "boxes held out", "AP", "threshold", "recall", "precision")]
    for each in trained.results:
        figures = ("-",) * 5
        if own := each.validation:
            ap = f"{each.before.ap:.0f} -> {own.ap:.0f}" if each.before else f"{own.ap:.0f}"
            figures = (
                str(own.boxes),
                ap,
                f"{own.threshold:.2f}" if each.new else "-",
                f"{own.recall:.0%}",
                f"{own.precision:.0%}",
            )
        rows.append((each.name + " (new)" * each.new, str(each.tracks), *figures))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    table = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
    verdicts = [each.advice or f"{each.name} is usable." for each in trained.results if each.new]
    return [*table, *verdicts, f"Model: {trained.model}", f"Validation frames: {trained.gallery}"]


def _clusters(words: list[str] | None) -> "Clusters":
    if words in ([], ["best"]):
        return "best"
    try:
        return [int(word) for word in " ".join(words or ()).replace(",", " ").split()]
    except ValueError:
        raise TrackmineError(f"--clusters takes numbers, such as 3 7, and not {' '.join(words or ())}") from None
