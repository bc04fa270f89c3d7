"""`trackmine.export`."""

from typing import Any

from trackmine.export.writer import DatasetWriter, ExportSummary
from trackmine.files import Location, PathOrUrl
from trackmine.pipeline.autolabel_driver import AutolabelDriver, StageProgress
from trackmine.schemas.settings.export import ExportSettings
from trackmine.store.run import Run, open_run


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
