"""Cluster a run's unknown tracks, or any table of embeddings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.discovery.clustering import cluster_embeddings
from trackmine.discovery.rare import rare_queue
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.settings.discovery import ClusterSettings
from trackmine.schemas.tables import CLUSTERS
from trackmine.store.embeddings import embedding_matrix
from trackmine.store.run import Run, open_run


@dataclass(frozen=True)
class ClusterSummary:
    tracks: int
    clusters: int
    outliers: int


def cluster(source: PathOrUrl | Run, out: PathOrUrl | None = None, **settings: Any) -> ClusterSummary:
    """Cluster the unknown tracks of a run, or the rows of a Parquet file into `out`."""
    chosen = ClusterSettings.parse(settings)
    if out is None or isinstance(source, Run):
        run = open_run(source)
        tracks = run.query(
            "SELECT track_id, embedding FROM embeddings JOIN tracks USING (track_id) WHERE label IS NULL ORDER BY 1"
        )
    else:
        tracks = pq.read_table(Location.of(source).open())
    found = cluster_embeddings(embedding_matrix(tracks["embedding"]), chosen)
    queue = rare_queue(found.cluster, found.outlier_score)
    rank = np.zeros(len(tracks), np.int32)
    rank[queue] = np.arange(1, len(queue) + 1)
    columns = [tracks["track_id"], found.cluster, found.nearest_cluster, found.outlier_score]
    table = pa.table([*columns, pa.array(rank, mask=rank == 0), np.zeros(len(rank), np.int32)], schema=CLUSTERS)
    if out is None:
        with run.table_writer("clusters", "current") as writer:
            writer.write_table(table)
    else:
        with Location.of(out).staged() as path:
            pq.write_table(table, path)
    return ClusterSummary(len(table), int(found.cluster.max(initial=-1)) + 1, int((found.cluster < 0).sum()))
