"""The static report and the editable gallery."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from trackmine.files import Location, PathOrUrl
from trackmine.report.catalogue import Catalogue
from trackmine.report.server import listen, serve
from trackmine.report.session import Session
from trackmine.report.static import FOLDER, PAGE, write_report
from trackmine.report.thumbnails import shelve_crops
from trackmine.schemas.settings.report import ReportSettings, ReviewSettings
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


@contextmanager
def review(run: PathOrUrl | Run, **settings: Any) -> Iterator[str]:
    """Serve the editable gallery on loopback while the `with` block runs, and give its address."""
    chosen, opened = ReviewSettings.parse(settings), open_run(run)
    require_one_embedder(opened)
    with listen(chosen.port) as listener, opened.connect() as connection:
        session = Session(opened, Catalogue(connection))
        with shelve_crops(connection) as shelf, serve(listener, session.handlers(shelf), chosen.all_users) as url:
            yield url
