"""The real DETR, trained on coloured boxes."""

import json
import shutil

import fsspec
import numpy as np
import pytest
import torch
from PIL import Image

import trackmine
from tests.runs import Thing, build_run
from trackmine.cli.main import main
from trackmine.cli.train import describe
from trackmine.geometry.boxes import iou
from trackmine.training.held_out import ClassResult
from trackmine.training.model_folder import Trained

NAME = "<b>crate</b>"
QUICK = {"steps": 60, "batch": 2, "enlarge": 0.35, "learning_rate": 2e-4}
CRATES = [
    Thing(f"crate{i}", kind=2, cluster=0, frames=range(2 * i, 2 * i + 2), box=(x, y, x + 50, y + 60))
    for i, (x, y) in enumerate(np.random.default_rng(0).integers((10, 20), (250, 100), (10, 2)).tolist())
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detr")
    trackmine.name(build_run(folder, CRATES), NAME, cluster=0)
    flags = [word for name, value in QUICK.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    assert main(["train", str(folder / "run"), "--out", str(folder / "model"), *flags]) == 0
    return folder


def record(folder):
    return json.loads((folder / "model/training.json").read_text())


def test_plain_transformers_finds_a_track_that_was_kept_out(folder):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    model, processor = (
        kind.from_pretrained(folder / "model") for kind in (AutoModelForObjectDetection, AutoImageProcessor)
    )
    crate = next(thing for thing in CRATES if thing.id in record(folder)["tracks"]["held_out"])
    picture = Image.open(folder / f"frames/0/{crate.middle:06}.png")
    with torch.no_grad():
        output = model(**processor(picture, return_tensors="pt"))
    [found] = processor.post_process_object_detection(output, 0, [picture.size[::-1]])
    best = found["scores"].argmax()
    assert model.config.id2label[int(found["labels"][best])] == NAME
    assert iou(found["boxes"][best].numpy(), np.array(crate.box_at(crate.middle))) > 0.5
    assert {"zebra", "car"} < set(model.config.id2label.values())


def test_the_report_shows_what_training_changed(folder):
    [result] = record(folder)["held_out"]
    assert (result["taught_tracks"], result["held_out_tracks"], result["recall"]) == (8, 2, [0, 1])
    page = (folder / "model/report/index.html").read_text()
    assert page.count("data:image/jpeg") == 2 * len(CRATES)
    assert NAME not in page and "&lt;b&gt;crate" in page


def test_a_new_class_that_was_not_learnt_is_called_out():
    results = [ClassResult(name, True, 9, 2, (0, recall), (0, 0)) for name, recall in (("bin", 0.1), ("cone", 0.9))]
    assert "Not learnt well: bin." in "\n".join(describe(Trained(None, None, results)))


def test_a_repeat_trains_nothing_and_a_failed_job_leaves_the_model(folder):
    before = {file: file.read_bytes() for file in (folder / "model").glob("*.*")}
    trackmine.train(folder / "run", folder / "model", launcher="false", **QUICK)
    with pytest.raises(trackmine.TrackmineError, match="No model was changed"):
        trackmine.train(folder / "run", folder / "model", launcher="false", **QUICK | {"steps": 1})
    assert {file: file.read_bytes() for file in before} == before


def test_a_bundle_alone_trains_a_model_for_object_storage(folder, tmp_path):
    """The recordings are gone by the time that the job runs."""
    run, options = build_run(tmp_path, CRATES[:2]), QUICK | {"steps": 1, "job_folder": tmp_path / "job"}
    with pytest.raises(trackmine.TrackmineError):
        trackmine.train(run, "memory://models/one", clusters=[0], launcher="false", **options)
    shutil.rmtree(tmp_path / "frames")
    trained = trackmine.train(run, "memory://models/one", clusters=[0], launcher="sh", **options)
    assert "cluster-0" in json.loads((trained.model / "config.json").read_bytes())["label2id"]
    fsspec.filesystem("memory").rm("/models", recursive=True)


def test_a_file_of_the_users_is_never_replaced(folder, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(trackmine.TrackmineError, match="in the way"):
        trackmine.train(folder / "run", tmp_path)
    with pytest.raises(trackmine.TrackmineError, match="starts from"):
        trackmine.train(folder / "run", folder / "model", weights=folder / "model")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--steps", "5"], "add --train"),
        (["--train", "--detector", "faster-rcnn"], "`make detectron2`"),
        (["--train", "--launcher", "no-such-sbatch"], "no program"),
        (["--train", "--with-coco", "absent.json"], "does not exist"),
    ],
)
def test_run_refuses_bad_training_settings_before_it_mines(folder, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.setenv("TRACKMINE_DETECTRON2", str(tmp_path / "absent"))
    assert main(["run", str(folder / "frames"), "--out", str(tmp_path / "run"), *flags]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
