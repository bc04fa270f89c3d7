"""`trackmine.import_labels`."""

from typing import Any

from trackmine.autolabelling.importing import ImportedLabels, import_corrections
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.settings.execution import EngineSettings
from trackmine.store.run import Run, open_run


def import_labels(
    run: PathOrUrl | Run, file: PathOrUrl, *, export: PathOrUrl | None = None, **settings: Any
) -> ImportedLabels:
    """Take corrected labels back from a COCO or CVAT file, as one edit that can be undone.

    `export` is the folder that the labels were exported into, unless the file lies in it.
    """
    folder = None if export is None else Location.of(export)
    return import_corrections(open_run(run), Location.of(file), folder, EngineSettings.parse(settings))
