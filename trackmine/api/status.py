"""How far a run has come."""

from trackmine.files import PathOrUrl
from trackmine.store.run import Run, open_run
from trackmine.store.status import Status, run_status


def status(run: PathOrUrl | Run) -> Status:
    """It may be asked while the run is being mined."""
    return run_status(open_run(run))
