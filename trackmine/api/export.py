"""`trackmine.export`."""

from collections.abc import Callable
from typing import Any

from trackmine.export.writer import DatasetWriter, ExportSummary
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.settings.export import ExportSettings
from trackmine.store.run import Run, open_run


def export(
    run: PathOrUrl | Run, out: PathOrUrl, progress: Callable[[str, float, int], None] | None = None, **settings: Any
) -> ExportSummary:
    """Write a data set into a new folder, or over an earlier export. See `ExportSettings`.

    `progress` is called with a stage's name, how much of it is done, and its total.
    """
    writer = DatasetWriter(open_run(run), Location.of(out), ExportSettings.parse(settings))
    return writer.write(progress or (lambda stage, done, total: None))
