"""Measure clusterings against labels, and draw the paper's Figure 1."""

import os
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from trackmine.errors import TrackmineError
from trackmine.evaluation.clusters import AmiCurve, ami_curves, draw_curves, plain_label
from trackmine.files import Location, PathOrUrl
from trackmine.store.clusters import read_clusters
from trackmine.store.run import Run, open_run
from trackmine.store.user_csv import read_user_csv

_FIGURE_FORMATS = ("png", "svg", "pdf")
# Written into a figure, so that a later call may replace it.
_CREATOR = "trackmine evaluate clusters"

Source = PathOrUrl | Run


def evaluate_clusters(
    clusterings: Source | Sequence[Source], labels: PathOrUrl | None = None, out: PathOrUrl | None = None
) -> dict[str, dict[str, AmiCurve]]:
    """For each run or file from `cluster`, the AMI curves of `all` and of `non-COCO` categories.

    `labels` is a CSV file with `track_id` and `label`. Without it, the names of the first run are the labels.
    `out` is a picture to draw.
    """
    sources = [clusterings] if isinstance(clusterings, str | os.PathLike | Run) else clusterings
    locations = [source.root if isinstance(source, Run) else Location.of(source) for source in sources]
    if not locations:
        raise TrackmineError("give a run, or a file that `trackmine cluster` wrote")
    tables = [read_clusters(location) for location in locations]
    truth = _names(locations) if labels is None else _labels(Location.of(labels))
    distinct = len({location.name for location in locations}) == len(locations)
    curves = {
        location.name if distinct else str(location): _measure(table, truth, location)
        for location, table in zip(locations, tables, strict=True)
    }
    if out is not None:
        _draw(curves, Location.of(out))
    return curves


def _labels(file: Location) -> dict[str, str]:
    truth: dict[str, str] = {}
    for row in read_user_csv(file, ["track_id", "label"]):
        label = plain_label(row["label"])
        if label and truth.setdefault(row["track_id"], label) != label:
            raise TrackmineError(
                f"{file}, line {row.line}: track {row['track_id']!r} is {label!r} here and "
                f"{truth[row['track_id']]!r} above; keep one"
            )
    return truth


def _names(locations: list[Location]) -> dict[str, str]:
    runs = [location for location in locations if not location.filesystem.isfile(location.path)]
    if not runs:
        raise TrackmineError(f"{locations[0]} is a file and has no names; give --labels FILE.csv")
    named = open_run(Run(runs[0])).query("SELECT track_id, name FROM categories WHERE verdict = 'named'")
    return dict(zip(named["track_id"].to_pylist(), named["name"].to_pylist(), strict=True))


def _measure(table: pa.Table, truth: dict[str, str], source: Location) -> dict[str, AmiCurve]:
    labelled = table.filter(pc.is_in(table["track_id"], pa.array(list(truth), pa.string()))).sort_by("track_id")
    labels = [truth[track_id] for track_id in labelled["track_id"].to_pylist()]
    if len(set(map(plain_label, labels))) < 2:
        raise TrackmineError(
            f"{source}: {len(labels):,} of its {len(table):,} clustered tracks have a label, and AMI needs two classes "
            "among them; name more tracks, or give --labels with these tracks' ids"
        )
    return ami_curves(labels, *(labelled[name].to_numpy() for name in ("cluster", "nearest_cluster", "outlier_score")))


def _draw(curves: dict[str, dict[str, AmiCurve]], figure: Location) -> None:
    form = figure.name.rpartition(".")[2].lower()
    if form not in _FIGURE_FORMATS:
        raise TrackmineError(f"{figure} must end in .png, .svg or .pdf")
    if figure.exists() and _CREATOR.encode() not in figure.read_bytes():
        raise TrackmineError(f"{figure} exists, and trackmine did not draw it; give another --out")
    with figure.staged() as path:
        draw_curves(curves, path, form, _CREATOR)
