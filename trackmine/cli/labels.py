"""The commands `autolabel`, `export` and `import-labels`."""

import argparse
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from trackmine.cli.console import MAX_NAMED_PROBLEMS, ProgressDisplay
from trackmine.cli.mining import add_runner_settings, runner_options
from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.export import AutolabelSettings, ExportSettings, ImportSettings

if TYPE_CHECKING:
    from trackmine.export.writer import ExportSummary


def configure_autolabel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "--model", metavar="MODEL",
        help="A folder from `train` or `adapt`, a hub id, or `oracle`. Default: a detector trained on the run's names.",
    )  # fmt: skip
    add_runner_settings(parser, AutolabelSettings)


def execute_autolabel(arguments: argparse.Namespace) -> int:
    from trackmine.api.labels import autolabel

    with ProgressDisplay() as show:
        done = autolabel(arguments.run, arguments.model, progress=show, **runner_options(arguments))
    print(f"Ran {done.model} on {done.frames:,} frames." if done.frames else f"No frame was new to {done.model}.")
    rows = [(name, own.added, own.recognised, own.refined, own.boxes) for name, own in done.classes.items()]
    if rows:
        _print_table(("tracks of", "added", "recognised", "refined", "boxes"), rows)
    else:
        print("The run has no findings.")
    for name, reason in done.unusable.items():
        print(f"{name} was not looked for. {reason}")
    if done.problems:
        print("\nThese failed, and keep their earlier findings. The same command carries on with them:")
        _print_some([f"{problem.uri}: {problem.cause}" for problem in done.problems])
    run = shlex.quote(arguments.run)
    print(f"\nNext: trackmine review {run}, or trackmine export {run} --out dataset")
    return 1 if done.problems or done.unusable else 0


def configure_import_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "file", metavar="FILE", help="A .csv of boxes, COCO's .json, CVAT's .xml, YOLO's folder, or a .zip of one."
    )
    parser.add_argument(
        "--export", metavar="DIR", help="The export that it corrects. Default: the one that FILE lies in, if any."
    )
    add_settings(parser, ImportSettings)


def execute_import_labels(arguments: argparse.Namespace) -> int:
    from trackmine.api.labels import import_labels

    with ProgressDisplay() as show:
        given = given_settings(arguments)
        done = import_labels(arguments.run, arguments.file, export=arguments.export, progress=show, **given)
    counts = {fate: getattr(done, fate) for fate in ("added", "moved", "relabelled", "deleted")}
    if done.saved:
        print(f"Approved frames: {done.frames:,}, for {', '.join(done.classes) or 'no class'}.")
        changed = ", ".join(f"{count:,} {fate}" for fate, count in counts.items())
        print(f"Boxes: {changed}. New tracks: {len(done.tracks):,}." if any(counts.values()) else "No box differs.")
        print(f"To take it back: trackmine name {shlex.quote(arguments.run)} --undo")
    else:
        print(f"The run agrees with the {done.frames:,} frames already; nothing was changed.")
    if done.unlabelled:
        print(f"Images with no box, taken as not labelled: {done.unlabelled:,}. --empty approves them as empty.")
    if done.unmatched:
        print("These images are not in the export, and were left out:")
        _print_some(done.unmatched)
    return 1 if done.unmatched else 0


def configure_export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--out", metavar="DIR", required=True, help="A new folder, or an earlier export to replace.")
    parser.add_argument(
        "--class", "--name", dest="category", metavar="NAME", action="append", default=argparse.SUPPRESS,
        help="The same as --category.",
    )  # fmt: skip
    add_settings(parser, ExportSettings)


def execute_export(arguments: argparse.Namespace) -> int:
    from trackmine.api.labels import export
    from trackmine.export.frame_choice import NO_RECORDING

    given = given_settings(arguments)
    with ProgressDisplay() as show:
        summary = export(arguments.run, arguments.out, progress=show, **given)
    print(f"Exported to {summary.out}" + ("" if summary.split == "none" else f", split by {summary.split}"))
    rows = [(name, *(own.get(split, 0) for split in summary.frames)) for name, own in summary.boxes.items()]
    _print_table(("", *summary.frames), [("frames", *summary.frames.values()), *rows])
    for note in _notes(summary, ExportSettings.parse(given)):
        print(note)
    print(f"Samples: {summary.samples}")
    return 1 if (summary.incomplete and given.get("complete") is not False) or NO_RECORDING in summary.left_out else 0


def _notes(summary: "ExportSummary", settings: ExportSettings) -> Iterator[str]:
    if summary.approved_frames:
        yield f"Approved frames among them: {summary.approved_frames:,}."
    if summary.plain_masks:
        yield f"Masks that are their whole box, since SAM saw no object in it: {summary.plain_masks:,}."
    if summary.split == "time" and summary.gap < settings.gap and "val" in summary.frames:
        yield f"The footage is short, so the gap before the validation frames is only {summary.gap:.2g} s."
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
    elif summary.split != "none" and (lacking := [name for name, own in summary.boxes.items() if "val" not in own]):
        way = "--split time" if settings.split == "sequence" else "a smaller --gap"
        yield f"No validation box of {', '.join(lacking)}: no separate footage can be spared. Add some, or try {way}."
    if summary.format == "yolo" and "val" not in summary.frames:
        yield "data.yaml has no `val`, which Ultralytics requires; add other images there before you train."
    if untrained := [name for name, own in summary.boxes.items() if "train" not in own]:
        yield f"No training box of {', '.join(untrained)}; --split none keeps the validation frames and the gap."
    if summary.incomplete:
        yield (
            f"NOT COMPLETE: objects of {', '.join(summary.incomplete)} that you did not name have no box, and a "
            "detector trained on this data set will learn them as background."
        )


def _print_table(header: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> None:
    lines = [header, *([name, *(f"{count:,}" for count in counts)] for name, *counts in rows)]
    width = max(len(line[0]) for line in lines)
    for first, *cells in lines:
        print(f"  {first:{width}}" + "".join(f"{cell:>11}" for cell in cells))


def _print_some(lines: list[str]) -> None:
    for line in lines[:MAX_NAMED_PROBLEMS]:
        print(f"  {line}")
    if lines[MAX_NAMED_PROBLEMS:]:
        print(f"  and {len(lines) - MAX_NAMED_PROBLEMS:,} more")
