from trackmine.discovery.similarity import map_tracks as map_tracks
