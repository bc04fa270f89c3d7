"""SAM and the objectness probe, on objects that are drawn into real and plain pictures."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import av
import cv2
import numpy as np
import pytest

from tests.scenes import SETTINGS, scenes_of
from trackmine.geometry.boxes import iou_matrix
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_weights
from trackmine.models.proposer import Segmenter
from trackmine.tracking.objectness import Objectness
from trackmine.tracking.proposals import propose

SIZE = 640, 480


@pytest.fixture(scope="module")
def proposed():
    weights = fetch_weights(SETTINGS.proposer)
    segmenter, fitted = Segmenter(weights, Engine(int8=True)), Objectness.of(weights)

    def boxes(picture, objectness=fitted, **settings):
        [[view]] = scenes_of([picture])
        found, cut_short = propose(
            view, segmenter([picture])[0], [], objectness, SETTINGS.model_copy(update=settings), Counter()
        )
        return np.array([each.box for each in found if each.score >= SETTINGS.min_objectness]).reshape(-1, 4), cut_short

    return boxes


def shapes(radius, count):
    """Discs, squares and triangles of many colours on a grey floor, and their boxes."""
    random, picture, boxes = np.random.default_rng(0), np.full((*SIZE[::-1], 3), 120, np.uint8), []
    for index in range(count):
        corners = cv2.ellipse2Poly(
            (40 + 62 * (index % 10), 45 + 64 * (index // 10)), (radius, radius), 30, 0, 359, (10, 90, 120)[index % 3]
        )
        cv2.fillConvexPoly(picture, corners, random.permutation([20, 235, random.integers(255)]).tolist(), cv2.LINE_AA)
        boxes.append([*corners.min(0), *corners.max(0) + 1])
    return picture, np.array(boxes, float)


@pytest.mark.parametrize(("radius", "count"), [(22, 70), (11, 20)])
def test_every_one_of_many_or_small_shapes_gets_a_tight_box(proposed, radius, count):
    picture, truth = shapes(radius, count)
    boxes, cut_short = proposed(picture)
    overlaps = iou_matrix(truth, boxes).max(1)
    assert overlaps.min() > 0.6 and overlaps.mean() > 0.8
    assert len(boxes) <= count + 3 and not cut_short


@pytest.mark.parametrize(
    ("frame", "pothole"), [(13, (282, 103, 482, 152)), (250, (142, 104, 425, 192))]
)  # model-labelled
def test_a_pothole_is_proposed_whole(proposed, data, frame, pothole):
    with av.open(str(data / "video/potholes.mp4")) as video:
        picture = next(islice(video.decode(video=0), frame, None)).to_ndarray(format="rgb24")
    assert iou_matrix(np.array([pothole]), proposed(picture)[0]).max() > 0.7


def test_it_is_told_when_the_prompts_run_out_before_the_objects(proposed):
    boxes, cut_short = proposed(shapes(22, 70)[0], prompts=32)
    assert cut_short and len(boxes) < 50


def test_a_hollow_gate_that_fills_a_third_of_the_picture_is_mostly_one_object(proposed, street):
    gate, parts = [[150.0, 70, 490, 390]], [[150.0, 70, 490, 115], [150, 70, 195, 390], [195, 115, 445, 345]]
    whole = 0
    for number in (10, 60, 100, 150, 200, 230):
        picture = cv2.resize(street[number], SIZE)
        opening = picture[115:345, 195:445].copy()
        picture[70:390, 150:490] = 30, 50, 160
        picture[115:345, 195:445] = opening
        cv2.putText(picture, "GATE 3", (255, 105), 0, 1, (255, 255, 255), 2)
        boxes, _ = proposed(picture)
        whole += iou_matrix(np.array(gate), boxes).max() > 0.9 and iou_matrix(np.array(parts), boxes).max() < 0.6
    assert whole >= 4  # before some backgrounds, SAM joins it to a neighbour


def test_a_bollard_is_proposed_and_a_bare_road_is_not(proposed, street):
    boxes, _ = proposed(cv2.resize(street[230], SIZE))
    assert iou_matrix(np.array([[186, 171, 254, 480.0]]), boxes).max() > 0.7
    assert not len(proposed(cv2.resize(street[5][:, :200], SIZE))[0][1:])


def test_a_checkpoint_without_a_probe_of_its_own_is_judged_by_shapes(proposed, tmp_path):
    other = Objectness.of(replace(fetch_weights(SETTINGS.proposer), folder=tmp_path))
    picture, truth = shapes(22, 20)
    assert other.cell_weights is None
    assert (iou_matrix(truth, proposed(picture, other)[0]).max(1) > 0.6).mean() > 0.7
