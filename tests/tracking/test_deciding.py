from functools import reduce

import numpy as np

from tests.scenes import SETTINGS
from trackmine.schemas.tracks import Detection, Track
from trackmine.tracking.labelling import Evidence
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


def test_a_track_of_proposals_is_unknown_unless_the_oracle_keeps_saying_otherwise():
    assert label([{}, {"bench": 0.9}, {}], from_oracle=False).name is None
    assert label([{"bench": 0.9}] * 3, from_oracle=False).name == "bench"


def test_evidence_from_several_shards_gives_the_label_of_the_whole():
    votes = [{"car": 0.96}, {"truck": 0.97}, {"car": 0.98}, {"car": 0.99}]
    parts = [Evidence.of(still((0, 0, 9, 9), [each]), TIMES[:2]) for each in votes]
    assert reduce(Evidence.__add__, parts).label(SETTINGS) == label(votes)


def test_parts_and_duplicates_of_a_known_object_are_dropped_and_its_neighbours_kept():
    occupancy = Occupancy(TIMES, 20, SETTINGS)
    car, half = still((0, 0, 200, 100), [{"car": 0.99}] * 10), still((0, 0, 90, 100), [{"car": 0.96}] * 10)
    driver = still((80, 10, 110, 50), [{"person": 0.97}] * 10)
    assert [id(each) for each in select_known([half, driver, car], occupancy)] == [id(car), id(driver)]
    wheel, again, bin_ = (
        still(box, [{}] * 10, False) for box in ((20, 70, 50, 100), (5, 0, 220, 110), (190, 40, 240, 120))
    )
    assert [occupancy.take_unknown(each) for each in (wheel, again, bin_)] == [False, False, True]


def test_unknown_tracks_stop_at_the_limit_on_boxes_and_known_ones_do_not():
    occupancy = Occupancy(TIMES, 20, SETTINGS.model_copy(update={"max_boxes": 3}))
    boxes = [(50 * index, 0, 50 * index + 40, 40) for index in range(10)]
    assert sum(occupancy.take_unknown(still(box, [{}] * 10, False)) for box in boxes[:5]) == 3
    assert occupancy.was_full
    assert all(occupancy.take_known(still(box, [{"car": 0.99}] * 10)) for box in boxes[5:])
