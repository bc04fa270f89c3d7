"""Where tracks lie on the map."""

import duckdb
import numpy as np

from trackmine.discovery.atlas import map_tracks
from trackmine.store.embeddings import embedding_matrix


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
