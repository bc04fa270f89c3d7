"""Looking into a run."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from trackmine.files import PathOrUrl
from trackmine.store.run import Run, open_run
from trackmine.store.status import Status, run_status


def query(run: PathOrUrl | Run, sql: str, parameters: Sequence[Any] = ()) -> pa.Table:
    """Answer SQL over a run's tables and the view `categories`. `Run.stream` gives the answer in batches."""
    return open_run(run).query(sql, parameters)


def status(run: PathOrUrl | Run) -> Status:
    """It may be asked while the run is being mined."""
    return run_status(open_run(run))
