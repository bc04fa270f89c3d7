"""`find`, from a few boxes, a name or a picture, with the real teacher and detector."""

import csv
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import trackmine
from tests.runs import EDGES, Thing, build_run
from trackmine.api.mine import register
from trackmine.cli.main import main
from trackmine.geometry.box_tracks import BoxTrack
from trackmine.geometry.boxes import areas, iou, iou_matrix
from trackmine.progress import silent
from trackmine.training.launch import parse_settings
from trackmine.training.searching import search_footage


@pytest.fixture(scope="module")
def nuts(data, tmp_path_factory):
    """A folder of ten labelled frames of steel nuts, and each one's boxes."""
    folder, files = tmp_path_factory.mktemp("nuts"), sorted((data / "novel/nuts/footage").iterdir())
    with (data / "novel/nuts/footage.csv").open() as lines:
        rows = list(csv.DictReader(lines))
    frames = sorted({int(row["frame"]) for row in rows})[:40:4]
    for frame in frames:
        shutil.copy(files[frame], folder)
    return folder, [
        np.array([[float(row[edge]) for edge in EDGES] for row in rows if int(row["frame"]) == frame])
        for frame in frames
    ]


def boxes_of(table):
    return np.column_stack([table[edge] for edge in EDGES])


def fits_of(guesses, truth):
    pairs = zip(boxes_of(guesses), guesses["frame"].to_pylist(), strict=True)
    return np.array([iou(box, truth[frame]).max() for box, frame in pairs])


@pytest.mark.cluster
def test_one_labelled_frame_gives_tracks_on_the_others_and_a_detector(nuts, tmp_path, capsys):
    (folder, truth), file = nuts, tmp_path / "boxes.csv"
    lines = [";".join(map(str, ["", 1, "nut", *box])) for box in truth[1]]
    file.write_text("\r\n".join(["Sequence;Frame;Label;x1;y1;x2;y2", *lines]))
    command = ["find", str(folder), "--out", str(tmp_path / "run"), "--class", "hex nut", "--boxes", str(file)]
    assert main([*command, "--fps", "0.2", "--steps", "30", "--workers", "1", "--no-remeasure"]) == 0
    assert "Tracks of hex nut:" in capsys.readouterr().out and (tmp_path / "run/report/index.html").exists()
    run, sql = (
        trackmine.open_run(tmp_path / "run"),
        "FROM observations JOIN categories USING (track_id) WHERE frame = ?",
    )
    assert set(run.query(sql, [1])["category"].to_pylist()) == {"hex nut"}
    assert iou_matrix(truth[1], boxes_of(run.query(sql, [1]))).max(1) == pytest.approx(1, abs=1e-3)
    overlaps = [
        iou_matrix(own, boxes_of(run.query(sql, [frame]))) >= 0.5 for frame, own in enumerate(truth) if frame != 1
    ]
    assert np.concatenate([each.any(1) for each in overlaps]).mean() > 0.65
    assert np.concatenate([each.any(0) for each in overlaps]).mean() > 0.8
    assert trackmine.load_detector(tmp_path / "run/model").classes == ["hex nut"]


def test_a_name_gives_first_boxes_that_are_the_class_and_an_absent_one_gives_the_best_guesses(nuts, tmp_path):
    (folder, truth), out = nuts, tmp_path / "run"
    with pytest.raises(trackmine.TrackmineError, match=r"No 'giraffe' was found in 10 frames.*guesses-0.jpg.*--boxes"):
        trackmine.find(folder, out, "giraffe", workers=1)
    assert Image.open(out / "work/guesses-0.jpg").size == (1440, 720) and not (out / "model").exists()
    fits = fits_of(search_footage(trackmine.open_run(out), {"hex nut": []}, parse_settings({}), silent).boxes, truth)
    assert len(fits) >= 15 and np.mean(fits >= 0.5) > 0.9


def test_words_make_a_detector_with_no_training(nuts):
    detector = trackmine.load_detector("words:hex nut, giraffe")
    found = detector(Image.open(min(nuts[0].iterdir())))
    assert detector.classes == ["hex nut", "giraffe"] and set(found.labels) == {"hex nut"}
    assert (iou_matrix(found.boxes, nuts[1][0]).max(1) >= 0.5).sum() >= 5


def test_words_can_be_minings_oracle(nuts, tmp_path):
    folder, truth = nuts
    run = trackmine.mine(folder, tmp_path, oracle="words:hex nut", workers=1).run
    sql = "SELECT x1, y1, x2, y2 FROM observations JOIN tracks USING (track_id) WHERE frame = 0 AND label = 'hex nut'"
    assert (iou_matrix(np.column_stack(run.query(sql).columns), truth[0]).max(1) >= 0.5).sum() >= 3


def test_a_picture_finds_what_looks_like_it(nuts, tmp_path):
    (folder, truth), whole = nuts, np.argsort(areas(nuts[1][1]))[len(nuts[1][1]) // 2]
    picture = np.asarray(Image.open(sorted(folder.iterdir())[1]).crop(truth[1][whole] + (-4, -4, 4, 4)))
    run = register([folder], tmp_path / "run", workers=1).run
    fits = fits_of(search_footage(run, {"thing": [picture]}, parse_settings({}), silent).boxes, truth)
    assert len(fits) >= 15 and np.mean(fits >= 0.5) > 0.9


def test_a_box_on_a_frame_that_does_not_exist_is_refused_by_its_row_and_nothing_is_saved(trained_yard, tmp_path):
    (file := tmp_path / "boxes.csv").write_text(
        "sequence,frame,label,x1,y1,x2,y2\n0,1,crate,1,1,9,9\n0,900,crate,1,1,9,9"
    )
    with pytest.raises(trackmine.TrackmineError, match=r"line 3.*900"):
        trackmine.find(trained_yard / "frames/0", tmp_path / "run", boxes=file, workers=1)
    assert not trackmine.open_run(tmp_path / "run").query("FROM approved_frames")


@pytest.mark.parametrize("label", ["car", "vehicle"])
def test_boxes_given_for_a_class_rename_no_class_of_the_oracles(tmp_path, monkeypatch, label):
    def not_followed(_proposer, _index, prompts, _seconds):
        return [SimpleNamespace(label=p.label, track=BoxTrack.of([p.frame], [p.box]), prompts=[0]) for p in prompts]

    def stop(*_):
        raise InterruptedError

    things = [Thing("cab", "car"), Thing("other", "car", box=(120, 20, 150, 60))]
    run = build_run(tmp_path, things)
    (file := tmp_path / "boxes.csv").write_text(f"sequence,frame,label,x1,y1,x2,y2\nstreet,0,{label},20,20,50,60")
    monkeypatch.setattr("trackmine.api.find.register", lambda *_, **__: SimpleNamespace(run=run))
    monkeypatch.setattr("trackmine.autolabelling.importing.run_proposer", lambda _: None)
    monkeypatch.setattr("trackmine.autolabelling.new_tracks.follow_boxes", not_followed)
    monkeypatch.setattr("trackmine.api.find.train_detector", stop)
    for _ in range(2):
        with pytest.raises(InterruptedError):
            trackmine.find(tmp_path / "frames", run.root.path, "taxi", boxes=file)
    run = build_run(tmp_path, [*things, Thing("later", "car", sequence="yard")])
    cars = run.query("SELECT track_id FROM categories WHERE category = 'car' ORDER BY 1")["track_id"].to_pylist()
    assert cars == ["cab", "later", "other"]
    assert run.query("SELECT label FROM approved_boxes")["label"].to_pylist() == ["taxi"]
