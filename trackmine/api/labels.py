"""Complete labels: finding them, exporting them, and taking corrections back."""

from collections.abc import Sequence
from typing import Any

from trackmine.autolabelling.importing import ImportedLabels, import_corrections
from trackmine.export.writer import DatasetWriter, ExportSummary
from trackmine.files import Location, PathOrUrl
from trackmine.pipeline.autolabel_driver import AutolabelDriver, Autolabelled, StageProgress
from trackmine.schemas.settings.execution import EngineSettings
from trackmine.schemas.settings.export import AutolabelSettings, ExportSettings
from trackmine.store.run import Run, open_run


def autolabel(
    run: PathOrUrl | Run,
    model: PathOrUrl | None = None,
    *,
    beam_options: Sequence[str] = (),
    progress: StageProgress | None = None,
    **settings: Any,
) -> Autolabelled:
    """Find the named classes, or `model`'s classes, in all of a run's footage, and add them as tracks.

    A recording that cannot be read does not raise: the rest is done, and the result's `problems` names it.
    """
    chosen = AutolabelSettings.parse(settings)
    return AutolabelDriver(open_run(run), chosen, beam_options, progress or (lambda *_: None)).label(model)


def export(
    run: PathOrUrl | Run, out: PathOrUrl, progress: StageProgress | None = None, **settings: Any
) -> ExportSummary:
    """Write a data set into a new folder, or over an earlier export. See `ExportSettings`.

    The labels of named classes are first completed, as by `autolabel`. The result's `incomplete` lists those that
    could not be. `progress` is called with a stage's name, how much of it is done, and its total.
    """
    opened, chosen, report = open_run(run), ExportSettings.parse(settings), progress or (lambda *_: None)
    writer = DatasetWriter(opened, Location.of(out), chosen)
    return writer.write(lambda *what: AutolabelDriver(opened, chosen, (), report).complete(*what), report)


def import_labels(
    run: PathOrUrl | Run, file: PathOrUrl, *, export: PathOrUrl | None = None, **settings: Any
) -> ImportedLabels:
    """Take corrected labels back from a COCO or CVAT file, as one edit that can be undone.

    `export` is the folder that the labels were exported into, unless the file lies in it.
    """
    folder = None if export is None else Location.of(export)
    return import_corrections(open_run(run), Location.of(file), folder, EngineSettings.parse(settings))
