"""What comes first in the gallery and where it lies on the map, from bounded samples of the embeddings."""

import duckdb
import numpy as np

from trackmine.discovery.atlas import map_tracks
from trackmine.discovery.ranking import rank_clusters
from trackmine.store.embeddings import embedding_matrix

RANKED_SAMPLE = 40_000  # unknown tracks, drawn evenly so that the clusters keep their proportions
MIN_PER_CLUSTER = 5
KNOWN_SAMPLE = 5000


def cluster_order(connection: duckdb.DuckDBPyConnection) -> list[int]:
    """The clusters of the table `cards`, by how worth a look they are."""
    sample = connection.sql(
        f"""
        SELECT cluster, score, embedding FROM embeddings JOIN (
            SELECT track_id, cluster, score FROM cards WHERE cluster IS NOT NULL
            QUALIFY row_number() OVER (ORDER BY hash(track_id)) <= {RANKED_SAMPLE}
                OR row_number() OVER (PARTITION BY cluster ORDER BY hash(track_id)) <= {MIN_PER_CLUSTER}
        ) USING (track_id) ORDER BY track_id
        """
    ).to_arrow_table()
    if not (sample["cluster"].to_numpy() >= 0).any():
        return []
    known = connection.sql(
        f"""
        SELECT embedding FROM embeddings SEMI JOIN (
            SELECT track_id FROM cards WHERE label IS NOT NULL ORDER BY hash(track_id) LIMIT {KNOWN_SAMPLE}
        ) USING (track_id) ORDER BY track_id
        """
    ).to_arrow_table()
    ranked = rank_clusters(
        embedding_matrix(sample["embedding"]),
        sample["cluster"].to_numpy(),
        sample["score"].to_numpy(),
        embedding_matrix(known["embedding"]) if len(known) else None,
    )
    return [entry.cluster for entry in ranked]


def map_places(connection: duckdb.DuckDBPyConnection) -> dict[str, tuple[float, float]]:
    """A place in the unit square for each track of the view `wanted`."""
    tracks = connection.sql(
        """
        SELECT track_id, coalesce(cluster, -1) AS cluster, embedding
        FROM wanted JOIN cards USING (track_id) JOIN embeddings USING (track_id) ORDER BY track_id
        """
    ).to_arrow_table()
    if not len(tracks):
        return {}
    rows, places = map_tracks(embedding_matrix(tracks["embedding"]), tracks["cluster"].to_numpy())
    low, extent = places.min(0), np.ptp(places, axis=0)
    places = np.divide(places - low, extent, out=np.full_like(places, 0.5), where=extent > 0)  # fill the page
    track_ids = tracks["track_id"].take(rows).to_pylist()
    return {track: (x, y) for track, (x, y) in zip(track_ids, np.round(places.astype(float), 4).tolist(), strict=True)}
