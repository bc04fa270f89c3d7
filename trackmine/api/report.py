"""`trackmine.report`."""

import warnings
from collections.abc import Callable
from typing import Any

from trackmine.files import Location, PathOrUrl
from trackmine.report.static import FOLDER, PAGE, write_report
from trackmine.schemas.settings.report import ReportSettings
from trackmine.store.embedders import require_one_embedder
from trackmine.store.run import Run, open_run


def report(run: PathOrUrl | Run, on_warning: Callable[[str], None] = warnings.warn, **settings: Any) -> Location:
    """Write the run's static gallery, and give the page to open. See `ReportSettings`.

    Only its video needs the recordings. If they are gone, that is a warning.
    """
    chosen, opened = ReportSettings.parse(settings), open_run(run)
    require_one_embedder(opened)
    if warning := write_report(opened, chosen):
        on_warning(warning)
    return opened.root / FOLDER / PAGE
