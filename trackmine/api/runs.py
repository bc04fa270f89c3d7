"""Looking into a run, and taking recordings out of it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from trackmine.files import PathOrUrl
from trackmine.store.forgetting import Forgotten, forget_sequences
from trackmine.store.run import Run, open_run
from trackmine.store.status import Status, run_status


def query(run: PathOrUrl | Run, sql: str, parameters: Sequence[Any] = ()) -> pa.Table:
    """Answer SQL over a run's tables and the view `categories`. `Run.stream` gives the answer in batches."""
    return open_run(run).query(sql, parameters)


def status(run: PathOrUrl | Run) -> Status:
    """Tell how far a run has come, and what went wrong. It may be asked while the run is being mined."""
    return run_status(open_run(run))


def forget(run: PathOrUrl | Run, sequences: str | Sequence[str]) -> Forgotten:
    """Take sequences out of a run for good, with their tracks, names and corrections. Their files are not touched."""
    return forget_sequences(open_run(run), [sequences] if isinstance(sequences, str) else sequences)
