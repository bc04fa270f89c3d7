"""Seeds from the two kinds of model that `train` writes. One trained so briefly is never very sure."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import trackmine
from tests.runs import Thing, build_run
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import iou

CRATES = [
    Thing(f"crate{i}", kind=2, cluster=0, frames=range(2 * i, 2 * i + 2), box=(x, y, x + 50, y + 60))
    for i, (x, y) in enumerate(np.random.default_rng(0).integers((10, 20), (250, 100), (10, 2)).tolist())
]


def test_a_class_that_detr_was_trained_on_seeds_a_camera(tmp_path):
    run = build_run(tmp_path, CRATES)
    trackmine.name(run, "Crate", cluster=0)
    trackmine.train(run, tmp_path / "detr", steps=60, batch=2, enlarge=0.35, learning_rate=2e-4)
    crate = Thing("new", kind=2, frames=range(24), box=(40, 50, 90, 110), speed=4)
    (tmp_path / "later").mkdir()
    build_run(tmp_path / "later", [crate])
    frames = tmp_path / "later/frames/0"
    settings = {"seeds": tmp_path / "detr", "features": "fisher", "feature_pixels": 57_600, "min_seed_score": 0.6}
    assert trackmine.adapt(frames, tmp_path / "camera", label="crate", **settings).label == "Crate"
    trackmine.detect(tmp_path / "camera", frames / "000023.png", tmp_path / "boxes.parquet")
    best = max(pq.read_table(tmp_path / "boxes.parquet").to_pylist(), key=lambda row: row["score"])
    assert iou(np.array([best[edge] for edge in ("x1", "y1", "x2", "y2")]), np.array(crate.box_at(23))) > 0.5


def test_a_class_that_a_faster_rcnn_lacks_is_refused_with_the_nearest(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "trackmine.detectors.faster_rcnn.detector.detectron2_command", lambda *_: ["cat"]
    )  # it is never asked
    build_run(tmp_path, CRATES[:1])
    (model := tmp_path / "rcnn").mkdir()
    (model / "faster_rcnn.json").write_text(json.dumps({"classes": ["car", "crate"], "sides": [230, 533]}))
    (model / "model.safetensors").touch()
    with pytest.raises(TrackmineError, match="no class 'crates'; the nearest are crate"):
        trackmine.adapt(tmp_path / "frames/0", tmp_path / "camera", label="crates", seeds=model)
