import numpy as np
import pytest
from hdbscan import HDBSCAN
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from trackmine.discovery.clustering import cluster_embeddings
from trackmine.discovery.density import hdbscan_labels
from trackmine.discovery.rare import rare_queue
from trackmine.discovery.similarity import map_tracks
from trackmine.errors import TrackmineError
from trackmine.schemas.settings.discovery import ClusterSettings


def blobs(sizes, width=32, seed=0):
    points, kinds = make_blobs(sizes, width, random_state=seed, shuffle=False)
    return points.astype(np.float32), kinds


def cluster(points, **chosen):
    return cluster_embeddings(np.asarray(points, np.float32), ClusterSettings.parse(chosen))


@pytest.mark.parametrize("sizes", [[4] * 12, [10] * 5, [25, 25], [200, 30, 8], [1500, 700, 300, 40]])
@pytest.mark.parametrize("width", [16, 384])
def test_defaults_recover_separate_groups_of_any_size(sizes, width):
    points, kinds = blobs(sizes, width)
    found = cluster(points)
    assert adjusted_rand_score(kinds, found.nearest_cluster) == 1
    assert np.mean(found.cluster < 0) < 0.1


@pytest.mark.parametrize("sizes", [[300, 20], [1000, 30, 20]])
@pytest.mark.parametrize("width", [8, 12, 16, 32])
def test_a_dominant_group_stays_whole_in_few_dimensions(sizes, width):
    points, kinds = blobs(sizes, width)
    assert adjusted_rand_score(kinds, cluster(points).nearest_cluster) == 1


def test_clusters_are_numbered_from_the_largest():
    points, kinds = blobs([20, 80, 40])
    assert cluster(points).nearest_cluster.tolist() == np.array([2, 0, 1])[kinds].tolist()


def test_on_handwritten_digits_refining_beats_the_hdbscan_package_and_matches_it_without_outliers():
    points, digits = load_digits(return_X_y=True)
    stock, found = HDBSCAN(14).fit_predict(points), cluster(points)
    # Both label every point: the package's noise goes with its nearest clustered point.
    filled = KNeighborsClassifier(1).fit(points[stock >= 0], stock[stock >= 0]).predict(points)
    assert adjusted_mutual_info_score(digits, found.nearest_cluster) > adjusted_mutual_info_score(digits, filled) + 0.01
    # Both drop as many points, each its own outliers.
    kept = np.argsort(found.outlier_score)[: np.sum(stock >= 0)]
    ours = adjusted_mutual_info_score(digits[kept], found.nearest_cluster[kept])
    assert ours > adjusted_mutual_info_score(digits[stock >= 0], stock[stock >= 0]) - 0.01


@pytest.mark.parametrize("selection", ["eom", "leaf"])
@pytest.mark.parametrize("points", [load_digits().data[:900], blobs([200, 100, 60, 60])[0]], ids=["digits", "islands"])
def test_hdbscan_over_the_graph_agrees_with_exact_hdbscan(points, selection):
    exact = HDBSCAN(12, cluster_selection_method=selection, approx_min_span_tree=False).fit_predict(points)
    assert adjusted_rand_score(exact, hdbscan_labels(points.astype(np.float32), 12, 12, selection)) > 0.97


def test_a_flat_layout_is_clustered_by_its_shapes():
    points, moons = make_moons(600, noise=0.04, random_state=0)
    assert adjusted_rand_score(moons, cluster(points, min_cluster_size=15).cluster) > 0.98


def test_a_stray_track_is_the_oddest_outlier():
    points, _ = blobs([100, 100, 100, 1])
    found = cluster(points)
    assert (found.cluster[-1], found.outlier_score.argmax()) == (-1, 300)
    assert found.outlier_score[found.cluster >= 0].max() < 1 < found.outlier_score[found.cluster < 0].min()


def test_a_sample_gives_the_same_groups_and_misses_no_small_distinct_one():
    points, kinds = blobs([9000, 6000, 3000, 1950, 30, 25])
    found = cluster(points, sample_size=500)
    assert adjusted_rand_score(kinds, found.nearest_cluster) == 1
    assert np.all(found.cluster[kinds >= 4] >= 0)


def test_scale_and_offset_of_the_embedding_do_not_matter():
    points, kinds = blobs([60, 40, 20])
    for moved in (points * 1e-6, points * 1e6, points + 1000):
        assert adjusted_rand_score(kinds, cluster(moved).nearest_cluster) == 1


def test_identical_vectors_are_one_cluster():
    assert set(cluster(np.full((300, 16), 0.3)).cluster) == {0}


def test_copies_of_three_vectors_are_three_clusters():
    points, kinds = blobs([1, 1, 1], 128)
    assert adjusted_rand_score(kinds.repeat(200), cluster(points.repeat(200, axis=0)).cluster) == 1


@pytest.mark.parametrize("chosen", [{"method": "kmeans", "clusters": 3}, {"method": "clusternet"}, {"refine": False}])
def test_the_papers_methods_recover_groups_from_a_sample(chosen):
    points, kinds = blobs([300, 200, 100])
    found = cluster(points, sample_size=200, **chosen)
    assert adjusted_rand_score(kinds, found.nearest_cluster) > 0.95
    from_centre = np.linalg.norm(points[:300] - points[:300].mean(0), axis=1)
    assert np.corrcoef(found.outlier_score[:300], from_centre)[0, 1] > 0.9


def test_a_setting_of_another_method_is_refused():
    with pytest.raises(TrackmineError, match="clusters is a setting of kmeans"):
        cluster(np.zeros((9, 2)), clusters=7)
    with pytest.raises(TrackmineError, match="9 tracks cannot make 50 clusters"):
        cluster(np.zeros((9, 2)), method="kmeans")


@given(
    arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=st.floats(-8, 8, width=16)),
    st.sampled_from([{}, {"min_cluster_size": 2}, {"refine": False}, {"method": "kmeans", "clusters": 2}]),
)
@pytest.mark.filterwarnings("error")
def test_any_finite_table_gets_a_consistent_result(points, chosen):
    found = cluster(points, **chosen)
    members = found.cluster >= 0
    assert np.isfinite(found.outlier_score).all()
    assert np.array_equal(found.cluster[members], found.nearest_cluster[members])
    assert set(found.nearest_cluster) == (set(range(len(set(found.cluster[members])))) or {-1})
    queue = rare_queue(points, found)
    listed = np.concatenate([queue.rows, *queue.repeats])
    assert len(set(listed)) == len(listed)
    if not chosen:
        places = map_tracks(points, found.cluster, limit=12)[1]
        assert np.all((places >= 0) & (places <= 1))


def test_a_kind_among_a_dozen_tracks_is_parted_from_the_few_others():
    points, kinds = blobs([7, 3, 2, 1])
    found = cluster(points).cluster
    assert set(found[kinds == 0]) == {0} and 0 not in found[kinds > 0]
