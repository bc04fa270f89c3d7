"""`trackmine export`."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trackmine.cli.console import ProgressDisplay
from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.export import ExportSettings

if TYPE_CHECKING:
    from trackmine.export.writer import ExportSummary


def configure_export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--out", metavar="DIR", required=True, help="A new folder, or an earlier export to replace.")
    parser.add_argument(
        "--class", "--name", dest="category", metavar="NAME", action="append", default=argparse.SUPPRESS,
        help="The same as --category.",
    )  # fmt: skip
    add_settings(parser, ExportSettings)


def execute_export(arguments: argparse.Namespace) -> int:
    from trackmine.api.export import export

    with ProgressDisplay() as show:
        summary = export(arguments.run, arguments.out, progress=show, **given_settings(arguments))
    rows = [("", *summary.frames), ("frames", *(f"{count:,}" for count in summary.frames.values()))]
    rows += [(name, *(f"{own.get(split, 0):,}" for split in summary.frames)) for name, own in summary.boxes.items()]
    width = max(len(row[0]) for row in rows)
    print(f"Exported to {summary.out}" + ("" if summary.split == "none" else f", split by {summary.split}"))
    for first, *cells in rows:
        print(f"  {first:{width}}" + "".join(f"{cell:>11}" for cell in cells))
    for note in _notes(summary):
        print(note)
    print(f"Samples: {summary.samples}")
    return 0


def _notes(summary: "ExportSummary") -> Iterator[str]:
    if summary.doubtful_boxes:
        yield f"Doubtful boxes, marked to be ignored: {summary.doubtful_boxes:,}."
    if summary.doubtful_frames:
        yield f"Frames left out for a doubtful track, which YOLO cannot mark: {summary.doubtful_frames:,}."
    if summary.shared_tracks:
        yield f"Tracks that outlast the gap, and are in both splits: {summary.shared_tracks:,}."
    for reason, count in summary.left_out.items():
        yield f"Chosen tracks left out, each since {reason}: {count:,}. left_out.csv lists them."
    if summary.split != "none" and "val" not in summary.frames:
        yield "No frame is left to validate on; try a smaller --gap or a larger --val-share."
    if summary.format == "yolo" and "val" not in summary.frames:
        yield "data.yaml gives the training images as `val`, which Ultralytics requires; its scores will flatter."
    if untrained := [name for name, own in summary.boxes.items() if "train" not in own]:
        yield f"No training box of {', '.join(untrained)}; --split none keeps the validation frames and the gap."
