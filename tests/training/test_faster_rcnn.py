"""Really trains Faster R-CNN, which takes minutes: `make detectron2 test-detectron2`."""

import json
import os

import pytest
from PIL import Image

import trackmine
from tests.runs import build_run
from trackmine.detectors.faster_rcnn.detector import detectron2_environment

pytestmark = pytest.mark.skipif(
    not (os.environ.get("TRACKMINE_TEST_DETECTRON2") and detectron2_environment().exists()),
    reason="run by `make detectron2 test-detectron2`",
)
SMALL = {"detector": "faster-rcnn", "batch": 1, "enlarge": 0.6}


def car_ap(model, data, out):
    trackmine.detect(model, data / "kitti-object", out)
    return trackmine.evaluate_detections(out, data / "kitti-object", iou=[0.5])["car"]


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    """TRACKMINE_TEST_RUN may name a run of KITTI video that is mined already."""
    folder = tmp_path_factory.mktemp("faster-rcnn")
    if not (run := os.environ.get("TRACKMINE_TEST_RUN")):
        inputs = [data / name for name in ("kitti-raw", "kitti-tracking", "video/kitti-residential.mp4")]
        run = trackmine.mine(inputs, folder / "run").run
    trackmine.train(run, folder / "model", weights="resnet18", steps=500, **SMALL)
    return folder / "model"


def test_it_learns_to_find_cars_on_frames_that_it_did_not_see(model, data, tmp_path):
    print(score := car_ap(model, data, tmp_path / "found.parquet"))
    assert score.ap > 25


def test_a_trained_detector_gains_a_class_and_keeps_the_one_that_the_video_lacks(model, data, tmp_path):
    run = build_run(tmp_path)
    trackmine.name(run, verdict="junk", where="label IS NOT NULL")
    trackmine.train(run, tmp_path / "more", clusters=[0], weights=model, steps=40, **SMALL)
    assert json.loads((tmp_path / "more/faster_rcnn.json").read_text())["classes"][-1] == "cluster-0"
    print(after := car_ap(tmp_path / "more", data, tmp_path / "found.parquet"))
    assert after.ap > 22


def test_a_few_steps_give_a_model_that_detects_and_serves_as_an_oracle(tmp_path):
    run = build_run(tmp_path)
    trackmine.name(run, "crate", cluster=0)
    quick = SMALL | {"weights": "resnet18", "steps": 3, "max_frames": 6, "held_out": 0.3, "enlarge": 0.3}
    trackmine.train(run, tmp_path / "model", **quick)
    detector = trackmine.load_detector(tmp_path / "model", min_score=0)
    assert detector.classes == ["car", "crate", "person"]
    assert len(detector(Image.open(tmp_path / "frames/0/000005.png")))
    frames = sorted((tmp_path / "frames/0").iterdir())[:2]
    assert not trackmine.mine(frames, tmp_path / "next", oracle=tmp_path / "model", prompts=0, workers=1).problems
