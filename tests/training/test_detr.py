"""The real DETR, adapted to a class that it knows."""

import json
import shutil

import fsspec
import numpy as np
import pytest
import torch

import trackmine
from tests.runs import Thing, build_run
from trackmine.cli.main import main
from trackmine.files import Location

BOOKS = [
    Thing(f"book{i}", "book", kind=2, frames=range(2 * i, 2 * i + 2), box=(x, y, x + 50, y + 60))
    for i, (x, y) in enumerate(np.random.default_rng(0).integers((10, 20), (250, 100), (14, 2)).tolist())
]


def test_a_bundle_alone_adapts_detr_into_a_model_on_object_storage(tmp_path):
    """The recordings are gone by the time that the job runs."""
    from transformers import AutoModelForObjectDetection

    run, out = build_run(tmp_path, BOOKS), "memory://models/one"
    options = {"steps": 30, "batch": 2, "enlarge": 0.25, "learning_rate": 3e-4, "held_out": 0.4, "step_back": 0}
    with pytest.raises(trackmine.TrackmineError):
        trackmine.train(run, out, launcher="false", job_folder=tmp_path / "job", **options)
    shutil.rmtree(tmp_path / "frames")
    [result] = trackmine.train(run, out, launcher="sh", job_folder=tmp_path / "job", **options).results
    assert (result.name, result.new) == ("book", False)
    assert result.validation.ap > result.before.ap + 20
    (tmp_path / "copy").mkdir()
    for name in ("config.json", "model.safetensors"):
        (Location.of(out) / name).download(tmp_path / "copy" / name)
    fsspec.filesystem("memory").rm("/models", recursive=True)
    model = AutoModelForObjectDetection.from_pretrained(tmp_path / "copy")
    assert model(torch.zeros(1, 3, 64, 64)).logits.shape[-1] == len(model.config.id2label) + 1
    assert {"zebra", "book"} < json.loads((tmp_path / "copy/config.json").read_text())["label2id"].keys()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--steps", "5"], "add --train"),
        (["--train", "--detector", "faster-rcnn"], "`make detectron2`"),
        (["--train", "--detector", "yolo"], "one of detr, faster-rcnn, compact"),
        (["--train", "--launcher", "no-such-sbatch"], "no program"),
        (["--train", "--with-coco", "absent.json"], "does not exist"),
    ],
)
def test_run_refuses_bad_training_settings_before_it_mines(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.setenv("TRACKMINE_DETECTRON2", str(tmp_path / "absent"))
    assert main(["run", str(tmp_path / "frames"), "--out", str(tmp_path / "run"), *flags]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
