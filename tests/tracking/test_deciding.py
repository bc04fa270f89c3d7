from collections import Counter
from functools import reduce

import numpy as np

from tests.scenes import SETTINGS
from trackmine.schemas.tracks import Detection, Track
from trackmine.tracking.evidence import Evidence
from trackmine.tracking.selection import Occupancy, select_known

TIMES = np.arange(20) / 10


def still(box, votes, from_oracle=True):
    """A track that stands still, with a detection on every other frame for each of `votes`."""
    box = np.array(box, float)
    detections = tuple(
        Detection(time, box, sum(classes.values()) if from_oracle else 0.8, from_oracle, classes, np.zeros((100, 3)))
        for time, classes in zip(TIMES[::2], votes, strict=False)
    )
    return Track(detections, TIMES, np.tile(box, (20, 1)), np.ones((20, 4)), np.ones(20))


def label(votes, from_oracle=True, keyframes=TIMES[::2]):
    return Evidence.of(still((0, 0, 9, 9), votes, from_oracle), keyframes).label(SETTINGS)


def test_a_track_takes_the_class_of_all_its_evidence_not_of_its_surest_detection():
    assert label([{"truck": 0.999}] + [{"car": 0.7, "truck": 0.28}] * 6).name == "car"


def test_one_detection_is_enough_only_where_there_was_no_other_chance():
    assert label([{"car": 0.99}]) is None
    assert label([{"car": 0.99}], keyframes=TIMES[:1]).name == "car"


def test_a_track_of_proposals_is_unknown_and_scores_less_if_it_was_seldom_found():
    often, seldom = (label([{}] * count, from_oracle=False) for count in (4, 1))
    assert (often.name, seldom.name) == (None, None)
    assert often.score == 0.8 > seldom.score


def test_evidence_from_several_shards_gives_the_label_of_the_whole():
    votes = [{"car": 0.96}, {"truck": 0.97}, {"car": 0.98}, {"car": 0.99}]
    parts = [Evidence.of(still((0, 0, 9, 9), [each]), TIMES[:2]) for each in votes]
    assert reduce(Evidence.__add__, parts).label(SETTINGS) == label(votes)


def test_duplicates_are_dropped_and_counted_and_what_lies_on_or_beside_an_object_is_kept():
    occupancy = Occupancy(TIMES, 20, SETTINGS, dropped := Counter())
    car, half = still((0, 0, 200, 100), [{"car": 0.99}] * 10), still((0, 0, 90, 100), [{"car": 0.96}] * 10)
    driver = still((80, 10, 110, 50), [{"person": 0.97}] * 10)
    assert [id(each) for each in select_known([half, driver, car], occupancy)] == [id(car), id(driver)]
    crate, again, parcel, bin_ = (120, 10, 190, 95), (5, 0, 220, 110), (20, 70, 50, 100), (190, 40, 240, 120)
    taken = [occupancy.take_unknown(still(box, [{}] * 10, False)) for box in (crate, again, parcel, bin_)]
    assert taken == [True, False, True, True]
    assert sorted(dropped.values()) == [1, 1]


def test_known_objects_explain_the_blob_of_a_limb_or_a_group_but_not_of_a_mouse_on_a_table():
    occupancy = Occupancy(TIMES, 20, SETTINGS, Counter())
    known = {(0, 0, 40, 100): "person", (50, 0, 90, 100): "person", (200, 0, 600, 300): "dining table"}
    select_known([still(box, [{label: 0.99}] * 10) for box, label in known.items()], occupancy)
    arm, pair, mouse = (5, 20, 25, 50), (0, 0, 95, 105), (300, 100, 330, 115)
    assert [occupancy.explains(still(box, [{}] * 10, False)) for box in (arm, pair, mouse)] == [True, True, False]


def test_unknown_tracks_stop_at_the_limit_on_boxes_and_known_ones_do_not():
    occupancy = Occupancy(TIMES, 20, SETTINGS.model_copy(update={"max_boxes": 3}), Counter())
    boxes = [(50 * index, 0, 50 * index + 40, 40) for index in range(10)]
    assert sum(occupancy.take_unknown(still(box, [{}] * 10, False)) for box in boxes[:5]) == 3
    assert occupancy.was_full
    assert all(occupancy.take_known(still(box, [{"car": 0.99}] * 10)) for box in boxes[5:])
