"""A model goes back to where objects begin and end, and nowhere else."""

from tests.scenes import detection, scenes_of, texture
from trackmine.tracking.pacing import Pace, bisect
from trackmine.tracking.propagation import propagate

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
