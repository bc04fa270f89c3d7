"""From embeddings to the `clusters` table, for a run's unknown tracks or for any Parquet file."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from trackmine.discovery.clustering import cluster_embeddings, min_cluster_size
from trackmine.discovery.rare import rare_queue
from trackmine.files import Location
from trackmine.models.triplet_model import require_similarity_for
from trackmine.schemas.settings.discovery import ClusterSettings
from trackmine.schemas.tables import CLUSTERS
from trackmine.store.clusters import require_replaceable, save_clusters, save_run_clusters
from trackmine.store.embedders import table_embedder
from trackmine.store.embeddings import EmbeddedTracks, read_run_embeddings, read_table_embeddings
from trackmine.store.run import Run

# What resembles a recognised track is no rare find. This many of them are compared with.
_RECOGNISED = "track_id IN (SELECT track_id FROM tracks WHERE label IS NOT NULL ORDER BY md5(track_id) LIMIT 10000)"


@dataclass(frozen=True)
class ClusterSummary:
    tracks: int
    clusters: int
    outliers: int
    rare_finds: int = 0
    note: str = ""
    """Why there are no clusters, or only one."""

    def __str__(self) -> str:
        counts = f"tracks: {self.tracks:,}, clusters: {self.clusters:,}, outliers: {self.outliers:,}"
        return f"{counts}, rare finds: {self.rare_finds:,}\n{self.note}".strip()


def cluster_unknowns(run: Run, settings: ClusterSettings) -> ClusterSummary:
    """Cluster a run's unknown tracks, queue its rare finds, and replace its `clusters` table."""
    if settings.similarity:
        require_similarity_for(settings.similarity, table_embedder(run))
    unknown, known = read_run_embeddings(run, "label IS NULL"), read_run_embeddings(run, _RECOGNISED)
    table, summary = _discover(unknown, settings, unknown.columns["score"].to_numpy(), known.embeddings)
    save_run_clusters(run, table, settings)
    return summary


def cluster_file(source: Location, out: Location, settings: ClusterSettings) -> ClusterSummary:
    """Cluster the rows of a Parquet file of embeddings into the file `out`."""
    require_replaceable(out)
    tracks = read_table_embeddings(source)
    table, summary = _discover(tracks, settings)
    save_clusters(out, table.take(np.argsort(tracks.source_rows)), settings)
    return summary


def _discover(
    tracks: EmbeddedTracks,
    settings: ClusterSettings,
    quality: np.ndarray | None = None,
    known: np.ndarray | None = None,
) -> tuple[pa.Table, ClusterSummary]:
    count, ids = len(tracks.columns), tracks.columns["track_id"]
    found = cluster_embeddings(tracks.embeddings, settings)
    queue = rare_queue(tracks.embeddings, found, quality, known)
    rank, repeats, stands_in = np.zeros(count, np.int32), np.zeros(count, np.int32), np.full(count, -1)
    for place, (row, alike) in enumerate(zip(queue.rows, queue.repeats, strict=True), 1):
        rank[row], repeats[row], stands_in[alike] = place, len(alike), row
    columns = {
        "track_id": ids,
        "cluster": found.cluster,
        "nearest_cluster": found.nearest_cluster,
        "outlier_score": found.outlier_score,
        "rare_rank": pa.array(rank, mask=rank == 0),
        "rare_repeats": pa.array(repeats, mask=rank == 0),
        "repeat_of": ids.take(pa.array(stands_in, mask=stands_in < 0)),
    }
    # A table's ids keep their type, so that the result joins back to it.
    schema = pa.schema(
        [field.with_type(ids.type) if field.name in ("track_id", "repeat_of") else field for field in CLUSTERS]
    )
    columns |= {field.name: pa.nulls(count, field.type) for field in CLUSTERS if field.name not in columns}
    clusters = int(found.cluster.max(initial=-1)) + 1
    note = _note(count, clusters, min_cluster_size(count, settings))
    summary = ClusterSummary(count, clusters, int(np.sum(found.cluster < 0)), len(queue.rows), note)
    return pa.table(columns, schema), summary


def _note(tracks: int, clusters: int, min_size: int) -> str:
    if tracks < min_size:
        return f"Too few tracks to cluster: a cluster needs {min_size}."
    if clusters == 0:
        return "No group of tracks is dense enough to be a cluster."
    return "The tracks are too few or too alike to split into several clusters." if clusters == 1 else ""
