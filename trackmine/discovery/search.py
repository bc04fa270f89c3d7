from trackmine.discovery.similarity import TrackIndex as TrackIndex
