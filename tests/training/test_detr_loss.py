"""Which queries the loss pushes towards a new class, and which away from it."""

from dataclasses import replace

import pytest
import torch
from torchvision.ops import box_convert

from tests.training.test_subselection import MISSED, ROAD, street
from trackmine.detectors.detr.losses import known_loss, new_loss
from trackmine.detectors.detr.network import Answer
from trackmine.training.runtime.examples import Mark
from trackmine.training.runtime.job_folder import Specification

CONE = (0.35, 0.45, 0.4, 0.6)
SPEC = Specification("", "detr", "detr", ["car"], [], ["car", "cone"], [], 1, 1, 0.1, 0, [])


def pushes(loss, column, boxes, logits):
    """The sign of the step that each query's score of a class would take."""
    example = street()
    example = replace(example, marks=(*example.marks, Mark("taught", CONE, "cone")))
    shapes, states = box_convert(torch.tensor(boxes), "xyxy", "cxcywh"), torch.zeros(len(boxes), 2)
    before, now = torch.tensor(logits), torch.tensor(logits, requires_grad=True)
    loss(Answer(now, shapes, states), Answer(before, shapes, states), example, SPEC).backward()
    return (-now.grad[:, column]).round(decimals=5).sign().tolist()


def test_a_new_class_rises_on_its_track_falls_on_the_road_and_is_left_alone_on_a_missed_object():
    assert pushes(new_loss, 1, [CONE, ROAD, MISSED], [[-3.0, 0.0, 0.0]] * 3) == [1, -1, 0]


def test_of_two_answers_on_a_missed_object_only_the_weaker_falls():
    logits = [[-3.0, 0.0, 0.0], [-3.0, 2.0, 0.0], [-3.0, 1.0, 0.0]]
    assert pushes(new_loss, 1, [CONE, MISSED, MISSED], logits) == [1, 0, -1]


@pytest.mark.parametrize(("box", "push"), [(ROAD, -1), (MISSED, 0)])
def test_a_known_class_falls_only_on_known_background(box, push):
    car = tuple(street().boxes("taught")[0].tolist())
    assert pushes(known_loss, 0, [car, box], [[1.0, -20.0, 0.0]] * 2) == [1, push]
