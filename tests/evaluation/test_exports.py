"""Every format that `export` writes scores 100 against the run that it came from."""

import json

import pyarrow.parquet as pq
import pytest

import trackmine
from tests.runs import Thing, build_run
from trackmine.cli.main import main

THINGS = [
    Thing("car", "car", frames=range(3, 20), box=(10, 130, 70, 170)),
    Thing("doubtful", "car", score=0.3, frames=range(5, 8), box=(200, 130, 260, 170)),
    Thing("leaving", "person", 1, frames=range(6, 18), box=(300, 90, 312, 102)),
    Thing("light", "traffic light", 2, frames=range(4, 20), box=(100, 10, 108, 30)),
    Thing("misnamed", "car", 3, frames=range(3, 20), box=(150, 50, 170, 80)),
    Thing("junk", "car", 4, frames=range(3, 20), box=(20, 50, 60, 90)),
    Thing("elsewhere", "car", frames=range(2, 6), sequence="side road"),
]
CLASSES = ("car", "person", "traffic light", "wheelie bin")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = build_run(tmp_path_factory.mktemp("exported"), THINGS)
    trackmine.name(run, "Wheelie bin", tracks=["misnamed"])
    trackmine.name(run, verdict="junk", tracks=["junk"])
    return run


def export(run, out, form, **settings):
    trackmine.export(run, out, format=form, split="time", gap=0.1, complete=False, **settings)
    return out


@pytest.mark.parametrize("form", ["coco", "yolo", "kitti", "mot", "kitti-tracking"])
def test_an_export_scores_100_against_its_run(run, tmp_path, form):
    scores = trackmine.evaluate_detections(run, export(run, tmp_path, form), iou=[0.95])
    assert [(score.ap, score.unmatched) for score in scores.values()] == [(100, 0)] * len(CLASSES)
    if form in ("yolo", "kitti"):
        with pytest.raises(trackmine.TrackmineError, match="evaluate detections"):
            trackmine.evaluate_tracks(run, tmp_path, "street")
        return
    for name in CLASSES:
        tracks = trackmine.evaluate_tracks(run, tmp_path, "street", name)
        assert (tracks.hota, tracks.box_recall, tracks.unmatched_labels) == (pytest.approx(100), 100, 0)


@pytest.mark.parametrize(
    ("form", "file"), [("mot", "val/street/gt/gt.txt"), ("kitti-tracking", "label_02/street-val.txt")]
)
def test_one_clip_of_cars_needs_no_options(run, tmp_path, capsys, form, file):
    export(run, tmp_path, form, category="car", images=False)
    assert main(["evaluate", "tracks", str(run.root), "--labels", str(tmp_path / file), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["label"], scores["hota"]) == ("car", pytest.approx(100))


@pytest.mark.parametrize("form", ["coco", "yolo", "kitti", "mot"])
def test_detections_on_the_exported_validation_images_are_scored_on_those(run, tmp_path, form):
    out = export(run, tmp_path / "out", form, category="car", where="sequence = 'street'")
    found = run.query(
        """
        SELECT 'val' AS sequence, 0 AS frame, label, score, x1, y1, x2, y2, image AS file
        FROM observations JOIN tracks USING (track_id, sequence) JOIN read_csv(?) USING (sequence, frame)
        WHERE track_id = 'car' AND split = 'val'
        """,
        [str(out / "frames.csv")],
    )
    pq.write_table(found, tmp_path / "found.parquet")
    score = trackmine.evaluate_detections(tmp_path / "found.parquet", out / "val" if form == "mot" else out)["car"]
    assert (score.ap, score.objects) == (100, len(found))
