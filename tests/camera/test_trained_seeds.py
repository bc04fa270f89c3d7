"""Seeds from a model that `train` wrote. tests/training has the compact detector's."""

import json

import numpy as np
import pytest

import trackmine
from tests.runs import Thing, build_run
from trackmine.errors import TrackmineError

CRATES = [
    Thing(f"crate{i}", kind=2, cluster=0, frames=range(2 * i, 2 * i + 2), box=(x, y, x + 50, y + 60))
    for i, (x, y) in enumerate(np.random.default_rng(0).integers((10, 20), (250, 100), (10, 2)).tolist())
]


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
