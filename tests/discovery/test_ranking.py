import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from trackmine.discovery.atlas import map_tracks
from trackmine.discovery.clustering import cluster_embeddings
from trackmine.discovery.ranking import rank_clusters
from trackmine.discovery.rare import rare_queue
from trackmine.discovery.search import TrackIndex
from trackmine.schemas.settings.discovery import ClusterSettings


def blobs(sizes, spread=1.0):
    points, kinds = make_blobs(sizes, 32, cluster_std=spread, random_state=0, shuffle=False)
    return points.astype(np.float32), kinds


def queue_of(points, **evidence):
    return rare_queue(points, cluster_embeddings(points, ClusterSettings()), **evidence)


def test_a_kind_with_three_tracks_leads_the_queue_once_ahead_of_lone_junk():
    points, kinds = blobs([500, 400, 300, 3, *[1] * 20])
    queue = queue_of(points)
    assert kinds[queue.rows[0]] == 3
    assert kinds[queue.repeats[0]].tolist() == [3, 3]
    assert sorted(kinds[queue.rows[1:21]]) == list(range(4, 24))


def test_the_better_of_two_rare_kinds_comes_first():
    points, kinds = blobs([500, 400, 300, 3, 3])
    for better in (3, 4):
        quality = np.where(kinds < 3, 0.5, np.where(kinds == better, 0.9, 0.1))
        assert kinds[queue_of(points, quality=quality).rows[0]] == better


def test_what_resembles_a_recognised_class_is_not_rare():
    points, kinds = blobs([500, 400, 300, 3, 3])
    for recognised, novel in ((3, 4), (4, 3)):
        known = points[kinds == recognised].mean(0) + np.random.default_rng(0).standard_normal((50, 32), np.float32)
        assert kinds[queue_of(points, known=known).rows[0]] == novel


def test_a_tight_novel_well_tracked_cluster_outranks_those_that_lack_one_of_these():
    points, kinds = blobs([200, 200, 200, 40], spread=[8, 1, 1, 1])
    ranked = rank_clusters(points, kinds, np.where(kinds == 1, 0.1, 0.9), known=points[kinds == 2][:50] + 0.1)
    assert [(entry.cluster, entry.size) for entry in ranked[:2]] == [(3, 40), (1, 200)]


def test_the_map_shows_a_small_cluster_and_keeps_clusters_apart():
    points, kinds = blobs([20_000, 2000, 20])
    rows, places = map_tracks(points, kinds, limit=300)
    assert len(rows) == 300
    assert np.sum(kinds[rows] == 2) >= 5
    assert np.array_equal(kinds[rows][cdist(places, places).argsort()[:, 1]], kinds[rows])


def test_search_is_exact():
    points, _ = blobs([300, 300])
    found = TrackIndex([f"t{row}" for row in range(600)], points).near_track("t7", 20)
    distances = cdist(points[7:8], points)[0]
    assert [track for track, _ in found] == [f"t{row}" for row in distances.argsort()[1:21]]
    assert np.allclose([gap for _, gap in found], np.sort(distances)[1:21], atol=1e-3)
