"""How the featured tracks lie beside each other: their places on the map, and their nearest neighbours."""

import duckdb
import numpy as np
import pyarrow as pa

from trackmine.discovery.neighbours import directions, find_neighbours
from trackmine.discovery.similarity import map_tracks
from trackmine.store.embeddings import embedding_matrix

NEIGHBOURS = 60


def wanted_embeddings(connection: duckdb.DuckDBPyConnection) -> pa.Table:
    """Read the `track_id`, `cluster` and `embedding` of each track of the view `wanted`."""
    return connection.sql(
        """
        SELECT track_id, coalesce(cluster, -1) AS cluster, embedding
        FROM cards SEMI JOIN wanted USING (track_id) JOIN embeddings USING (track_id) ORDER BY track_id
        """
    ).to_arrow_table()


def map_places(tracks: pa.Table) -> dict[str, tuple[float, float]]:
    """Give tracks places in the unit square."""
    if not len(tracks):
        return {}
    rows, places = map_tracks(embedding_matrix(tracks["embedding"]), tracks["cluster"].to_numpy())
    low, extent = places.min(0), np.ptp(places, axis=0)
    places = np.divide(places - low, extent, out=np.full_like(places, 0.5), where=extent > 0)  # fill the page
    track_ids = tracks["track_id"].take(rows).to_pylist()
    return {track: (x, y) for track, (x, y) in zip(track_ids, np.round(places.astype(float), 4).tolist(), strict=True)}


def nearest_tracks(tracks: pa.Table) -> dict[str, list[tuple[str, float]]]:
    """List each track's nearest among the others, with distances between centred embeddings."""
    if not len(tracks):
        return {}
    track_ids, embeddings = tracks["track_id"].to_pylist(), embedding_matrix(tracks["embedding"])
    centred = directions(embeddings, embeddings.mean(axis=0, dtype=np.float64))
    near = find_neighbours(centred, NEIGHBOURS + 1, centred)
    return {
        track: [(track_ids[row], round(gap, 2)) for row, gap in zip(rows, gaps, strict=True) if track_ids[row] != track]
        for track, rows, gaps in zip(track_ids, near.rows.tolist(), near.distances.tolist(), strict=True)
    }
