"""The real compact detector, trained on coloured boxes, and the model that it is part of."""

import json
import shutil

import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
from PIL import Image

import trackmine
from tests.runs import COLOURS, EDGES, Thing, build_run
from tests.training.conftest import BARREL, CRATE, QUICK, yard
from trackmine.cli.main import main
from trackmine.geometry.boxes import iou, iou_matrix
from trackmine.training.launch import named_class_detector, parse_settings

BOXES = np.array([(230, 30, 260, 70), (40, 100, 70, 140), (140, 60, 170, 100)])


def scene(boxes=BOXES, size=(320, 180)):
    """A crate, a barrel and a bush, each where training saw none."""
    image = np.full((*size[::-1], 3), 110, np.uint8)
    for (x1, y1, x2, y2), kind in zip(boxes, (2, 3, 1), strict=False):
        image[y1:y2, x1:x2] = COLOURS[kind]
    return image


@pytest.fixture(scope="module")
def compact(trained_yard):
    """The compact detector alone. The run has kept it, so no job runs."""
    model = trained_yard / "compact"
    trackmine.train(trained_yard / "run", model, detector="compact", launcher="false", **QUICK)
    return model


def test_look_alikes_are_told_apart_and_junk_is_not_found(compact):
    found = trackmine.load_detector(compact)(scene())
    assert sorted(found.labels) == [CRATE, BARREL]
    assert iou(found.boxes[np.argsort(found.labels)], BOXES[:2]).min() > 0.7


def test_an_object_that_fills_most_of_a_larger_frame_is_found(compact):
    box = np.array([(300, 50, 750, 650)])
    found = trackmine.load_detector(compact, min_score=0.1)(Image.fromarray(scene(box, (1280, 720))))
    assert iou_matrix(box, found.boxes[found.labels == CRATE]).max() > 0.65


def test_reduced_precision_moves_no_box_in_the_far_corner_of_a_frame(compact):
    image = scene(BOXES + 900, (1400, 1400))
    usual, exact = (trackmine.load_detector(compact, enlarge=3, precision=each)(image) for each in ("auto", "fp32"))
    assert len(exact) and usual.boxes[0] == pytest.approx(exact.boxes[0], abs=1)


def test_onnxruntime_gives_the_same_boxes_at_another_size_and_batch(compact):
    session = onnxruntime.InferenceSession(compact / "compact.onnx")
    described = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    side = round(described["pixels"] ** 0.5)
    image = scene(BOXES * 3 // 2, (side, side))
    boxes, scores, labels = (output[2] for output in session.run(None, {"images": np.stack([image] * 3)}))
    ours, sure = trackmine.load_detector(compact, min_score=0.1, precision="fp32")(image), scores >= 0.1
    assert [described["classes"][label] for label in labels[sure]] == ours.labels.tolist() != []
    assert boxes[sure] == pytest.approx(ours.boxes, abs=0.1)
    assert scores[sure] == pytest.approx(ours.scores, abs=1e-3)


def test_the_model_keeps_the_oracle_as_it_was_beside_the_new_classes(trained_yard, street):
    model, oracle = (trackmine.load_detector(each, enlarge=0.4) for each in (trained_yard / "model", "oracle"))
    ours, theirs = model(street[160]), oracle(street[160])
    known = ours[~np.isin(ours.labels, [CRATE, BARREL])]
    assert {CRATE, BARREL, "zebra"} < set(model.classes)
    assert known.labels.tolist() == theirs.labels.tolist() != []
    assert known.boxes == pytest.approx(theirs.boxes)


def test_detect_gives_only_the_class_that_is_asked_for(trained_yard, tmp_path, capsys):
    Image.fromarray(scene()).save(tmp_path / "yard.png")
    command = ["detect", str(trained_yard / "model"), str(tmp_path / "yard.png"), "--out", str(tmp_path / "a.parquet")]
    assert main([*command, "--class", "Barrel"]) == 0
    assert set(pq.read_table(tmp_path / "a.parquet")["label"].to_pylist()) == {BARREL}
    assert main([*command, "--class", "barrels"]) == 1
    assert "the nearest are barrel" in capsys.readouterr().err


def test_the_model_is_the_next_runs_oracle(trained_yard, tmp_path):
    barrel = Thing("new", kind=3, frames=range(6), box=(60, 50, 90, 90))
    build_run(tmp_path, [barrel])
    small = {"oracle_pixels": 40_000, "prompts": 0, "workers": 1}
    run = trackmine.mine(tmp_path / "frames/0", tmp_path / "next", oracle=trained_yard / "model", **small).run
    [row] = run.query(
        "FROM observations JOIN tracks USING (track_id) WHERE label = ? AND frame = 2", [BARREL]
    ).to_pylist()
    assert iou(np.array([row[edge] for edge in ("x1", "y1", "x2", "y2")]), np.array(barrel.box_at(2))) > 0.65


def test_a_named_class_seeds_a_camera_whose_model_is_an_oracle_too(compact, tmp_path):
    barrel = Thing("new", kind=3, frames=range(24), box=(40, 50, 70, 90), speed=4)
    build_run(tmp_path, [barrel])
    settings = {
        "detector": "linear",
        "seeds": compact,
        "features": "fisher",
        "feature_pixels": 57_600,
        "min_seed_score": 0.5,
    }
    assert trackmine.adapt(tmp_path / "frames/0", tmp_path / "camera", label="BARREL", **settings).label == BARREL
    run = trackmine.mine(tmp_path / "frames/0", tmp_path / "next", oracle=tmp_path / "camera", prompts=0, workers=1).run
    rows = run.query(
        "SELECT x1, y1, x2, y2 FROM observations JOIN tracks USING (track_id) WHERE label NOT NULL AND frame = 22"
    )
    assert iou_matrix(np.array([barrel.box_at(22)]), np.array([*rows.to_pydict().values()]).T).max() > 0.5


def test_validation_is_against_the_teacher_on_frames_that_training_did_not_see(trained_yard):
    record = json.loads((trained_yard / "model/training.json").read_text())
    assert {each["name"] for each in record["held_out"]} == {CRATE, BARREL}
    for each in record["held_out"]:
        assert each["validation"]["f1"] >= 0.9 and each["labels"] == "teacher"
        assert each["usable"] is None  # a dozen tracks before one wall
    assert json.loads((trained_yard / "model/compact.json").read_text())["thresholds"] == [0.5, 0.5]
    page = (trained_yard / "model/report/index.html").read_text()
    assert page.count("data:image/jpeg") == len(record["held_out_frames"])
    assert CRATE not in page and "&lt;b&gt;crate" in page


def test_the_teacher_lists_the_wrong_track_and_is_a_detector_itself(trained_yard):
    record = json.loads((trained_yard / "model/training.json").read_text())
    assert {each["name"]: each["suspects"] for each in record["held_out"]} == {CRATE: [], BARREL: ["bush4"]}
    assert "bush4" not in record["tracks"]["positive"] and BARREL in record["tracks"]["positive"].values()
    assert pq.read_table(trained_yard / "run/work/suspects.parquet")["track_id"].to_pylist() == ["bush4"]
    found = trackmine.load_detector(trained_yard / "model/teacher")(scene())
    assert sorted(found.labels) == [CRATE, BARREL]
    assert iou(found.boxes[np.argsort(found.labels)], BOXES[:2]).min() > 0.85


def test_naming_training_autolabel_export_and_detect_give_every_crate_once(trained_yard, tmp_path):
    """The headline path, with no stand-in. The run has kept the detector that `train` made."""
    run = shutil.copytree(trained_yard / "run", tmp_path / "run")
    truth = {frame: thing.box_at(frame) for thing in yard() if thing.kind == 2 for frame in thing.frames}
    assert trackmine.autolabel(run, workers=1, **QUICK).classes[CRATE].boxes == len(truth)
    trackmine.export(run, tmp_path / "set", category=[CRATE], split="none", thin=False, workers=1, **QUICK)
    coco = json.loads(next((tmp_path / "set/annotations").glob("*.json")).read_text())
    frames = {image["id"]: image["frame"] for image in coco["images"]}
    exported = [
        (frames[each["image_id"]], np.cumsum(np.reshape(each["bbox"], (2, 2)), 0).ravel())
        for each in coco["annotations"]
    ]
    trackmine.detect(trained_yard / "model", trained_yard / "frames/0", tmp_path / "found.parquet", classes=[CRATE])
    rows = pq.read_table(tmp_path / "found.parquet").to_pylist()
    for found in (exported, [(row["frame"], np.array([row[edge] for edge in EDGES])) for row in rows]):
        assert sorted(frame for frame, _ in found) == sorted(truth)
        assert min(iou(box, np.array(truth[frame])) for frame, box in found) > 0.65


@pytest.mark.cluster
def test_training_again_from_a_model_keeps_the_classes_that_the_run_lacks(compact, tmp_path):
    run = build_run(tmp_path, [Thing("lamp", kind=4, frames=range(4))])
    trackmine.name(run, "lamp", tracks="lamp")
    brief = {"steps": 1, "batch": 1, "likeness": False, "remeasure": False, "enlarge": 0.8}
    trackmine.train(run, tmp_path / "more", detector="compact", weights=compact, **brief)
    detector = trackmine.load_detector(tmp_path / "more", classes=[CRATE, BARREL])
    found, before = detector(scene()), trackmine.load_detector(compact)(scene())
    assert detector.classes == ["lamp", CRATE, BARREL] and sorted(found.labels) == [CRATE, BARREL]
    assert iou(found.boxes[np.argsort(found.labels)], before.boxes[np.argsort(before.labels)]).min() > 0.9


def test_autolabelling_shares_the_detector_that_train_made(trained_yard, compact):
    settings = parse_settings(QUICK | {"launcher": "false"})
    trained = named_class_detector(trackmine.open_run(trained_yard / "run"), settings)
    assert (trained.model / "compact.safetensors").read_bytes() == (compact / "compact.safetensors").read_bytes()


def test_a_repeat_trains_nothing_and_a_failed_job_leaves_the_model(trained_yard):
    run, model = trained_yard / "run", trained_yard / "model"
    before = {file: file.stat().st_mtime_ns for file in model.glob("[!.]*.*")}
    trackmine.train(run, model, launcher="false", **QUICK)
    with pytest.raises(trackmine.TrackmineError, match="No model was changed"):
        trackmine.train(run, model, launcher="false", **QUICK | {"steps": 1, "likeness": False})
    assert {file: file.stat().st_mtime_ns for file in before} == before


def test_a_file_of_the_users_and_the_starting_model_are_never_replaced(trained_yard, tmp_path):
    (tmp_path / "compact.json").write_text("mine")
    with pytest.raises(trackmine.TrackmineError, match="in the way"):
        trackmine.train(trained_yard / "run", tmp_path)
    with pytest.raises(trackmine.TrackmineError, match="starts from"):
        trackmine.train(trained_yard / "run", trained_yard / "model", weights=trained_yard / "model")


def test_the_starting_model_is_guarded_on_object_storage_too(trained_yard, tmp_path):
    from trackmine.files import Location

    (folder := tmp_path / "start").mkdir()
    for name in ("config.json", "preprocessor_config.json"):
        shutil.copy(trained_yard / "model" / name, folder)
    (folder / "model.safetensors").write_bytes(b"never loaded")
    for file in folder.iterdir():
        (Location.of("memory://guarded") / file.name).write_bytes(file.read_bytes())
    with pytest.raises(trackmine.TrackmineError, match="starts from"):
        trackmine.train(trained_yard / "run", "memory://guarded/", weights="memory://guarded")
