"""`trackmine.query`."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from trackmine.files import PathOrUrl
from trackmine.store.run import Run, open_run


def query(run: PathOrUrl | Run, sql: str, parameters: Sequence[Any] = ()) -> pa.Table:
    """Answer SQL over a run's tables and the view `categories`. `Run.stream` gives the answer in batches."""
    return open_run(run).query(sql, parameters)
