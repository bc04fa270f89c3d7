"""Brings a run of an earlier format up to the present one, before anything new is written beside its files.

Polars and DuckDB want the same columns in every file of a folder, so the older files are given the newer columns, as
nulls. Reading needs none of this. Stopped half way, it leaves a run that opens, and the next call carries on.
"""

import logging

import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.schemas.manifest import FORMAT_VERSION
from trackmine.schemas.tables import ADDED_IN_VERSION_2, TABLES
from trackmine.store.run import Run, open_run

_BATCH_ROWS = 4096


def upgrade(run: Run) -> Run:
    """Upgrade a run if it needs that, and give it as it then stands. The caller holds the mining lock."""
    run = open_run(run)
    if run.manifest.format_version == FORMAT_VERSION:
        return run
    logging.getLogger(__name__).info("Upgrading %s to format version %d", run.root, FORMAT_VERSION)
    for table in ADDED_IN_VERSION_2:
        upgrade_table(run, table)
    return run.save_manifest(run.manifest.model_copy(update={"format_version": FORMAT_VERSION}))


def upgrade_table(run: Run, table: str) -> None:
    """Give each file of a table the columns that it lacks. Its rows and metadata stay."""
    schema = TABLES[table]
    for stem in run.stems(table):
        with (run.root / table / f"{stem}.parquet").open() as stream:
            file = pq.ParquetFile(stream)
            if set(schema.names) <= set(file.schema_arrow.names):
                continue
            with run.table_writer(table, stem, file.schema_arrow.metadata) as writer:
                for batch in file.iter_batches(_BATCH_ROWS):
                    parts = [schema.empty_table(), pa.table(batch)]
                    writer.write_table(pa.concat_tables(parts, promote_options="default"))
