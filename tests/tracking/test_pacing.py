"""A model sees only the keyframes that earn its cost, and goes back to where objects begin and end."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.scenes import SETTINGS, WHOLE, detection, paste, scenes_of, texture
from trackmine.tracking.movers import find_movers
from trackmine.tracking.pacing import Pace, bisect, earn
from trackmine.tracking.propagation import propagate
from trackmine.tracking.schedule import Clock, Schedule, oracle_schedule

(SCENE,) = scenes_of([texture(240, 120, 0)] * 33)


def keyframes(appears, spare=8, score=0.999):
    """The times that are looked at, where one object is always there and another is from a time on."""

    def look(views):
        found = {view.time: [(20, 20, 80, 80)] + [(140, 30, 200, 90)] * (view.time >= appears) for view in views}
        return {
            view.time: propagate(SCENE, [detection(view, box, score) for box in found[view.time]], 1.0)
            for view in views
        }

    return list(bisect(SCENE, look(SCENE[::8]), look, Pace(spare, finest=0.2, sure=0.99, min_doubt=0.1)))


def test_footage_that_flow_explains_gets_no_further_keyframe():
    assert keyframes(appears=0) == [0, 0.8, 1.6, 2.4, 3.2]


def test_the_gap_in_which_an_object_appears_is_halved_down_to_the_finest():
    assert keyframes(appears=1.3) == [0, 0.8, 1.2, 1.4, 1.6, 2.4, 3.2]


def test_neither_the_budget_is_exceeded_nor_a_weak_detection_followed_up():
    assert len(keyframes(appears=1.3, spare=1)) == 6
    assert len(keyframes(appears=1.3, score=0.96)) == 5


def oracle_looks(pictures, boxes_at):
    """The times that an oracle sees and those that its detections are repeated on, if it finds these boxes."""
    (scene,) = scenes_of(pictures)
    schedule = oracle_schedule(scene[::8], Clock.of(scene), find_movers(scene, WHOLE, SETTINGS, Counter()), SETTINGS)

    def look(views):
        return {view.time: [detection(view, box) for box in boxes_at(round(10 * view.time))] for view in views}

    found, repeated = earn(schedule, look, least=0.95, min_still=1)
    return sorted(found), sorted(time for time, own in repeated.items() if own)


def test_a_still_picture_is_seen_once_however_noisy_and_its_objects_are_on_every_keyframe():
    random, yard = np.random.default_rng(0), texture(240, 120, 0)
    yard[:, 120:] = 128
    pictures = [(yard + random.normal(0, 8, yard.shape)).clip(0, 255).astype(np.uint8) for _ in range(80)]
    seen, repeated = oracle_looks(pictures, lambda step: [(20, 20, 80, 80)])
    assert len(seen) == 1 and len(repeated) == 9


def test_a_brief_passer_by_of_a_fixed_camera_is_seen_on_all_its_keyframes_and_few_others_are():
    def boxes_at(step):
        return [(10 * (step - 53), 40, 10 * (step - 53) + 24, 90)] * (53 <= step < 74)

    pictures = [texture(240, 120, 0) for _ in range(80)]
    for step, picture in enumerate(pictures):
        for box in boxes_at(step):
            paste(picture, texture(24, 50, 1), box)
    seen, _ = oracle_looks(pictures, boxes_at)
    assert {5.6, 6.4, 7.2} <= set(seen) and len(seen) <= 7


@pytest.mark.parametrize("start", [4, 28, 58])
def test_what_is_put_down_for_a_while_before_a_fixed_camera_is_shown_to_the_oracle_and_is_no_track_by_itself(start):
    parcel, there = (100, 40, 150, 90), range(start, start + 16)
    pictures = [texture(240, 120, 0) // 4 for _ in range(80)]
    for step in there:
        paste(pictures[step], texture(50, 50, 1) // 4 + 150, parcel)
    seen, _ = oracle_looks(pictures, lambda step: [parcel] * (step in there))
    assert any(round(10 * time) in there for time in seen)
    [change] = find_movers(*scenes_of(pictures), WHOLE, SETTINGS, Counter())
    assert change.detections[0].score < SETTINGS.min_objectness


def test_from_a_moving_camera_the_oracle_sees_every_keyframe_only_if_it_finds_something():
    road = texture(720, 120, 0)
    pictures = [road[:, 6 * step :][:, :240].copy() for step in range(80)]
    assert len(oracle_looks(pictures, lambda step: [])[0]) == 2
    assert len(oracle_looks(pictures, lambda step: [(20, 20, 80, 80)])[0]) == 10


def test_a_tracked_passer_by_that_hides_a_still_object_earns_no_further_look():
    def box_at(step):
        return 20 + step, 20, 90 + step, 100

    poster = (60, 30, 100, 80)
    (scene,) = scenes_of([paste(texture(240, 120, 0), texture(70, 80, 1), box_at(step)) for step in range(80)])
    schedule = Schedule(scene[::8], scene[-8::8], 0, Clock(np.array([0, 8]), np.array([0, 1])))
    passers = find_movers(scene, WHOLE, SETTINGS, Counter())

    def looks(passers):
        return len(earn(schedule, lambda views: {v.time: [detection(v, poster)] for v in views}, 0.6, 1, passers)[0])

    walker = replace(passers[0], times=np.array([0, 7.9]), boxes=np.array([box_at(0), box_at(79)], float))
    assert looks([walker]) == 1 and looks([]) > 5
