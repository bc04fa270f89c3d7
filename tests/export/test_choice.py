import csv
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trackmine
from tests.runs import Thing, build_run
from trackmine import TrackmineError
from trackmine.cli.main import main
from trackmine.export.class_coverage import cover_classes
from trackmine.export.export_folder import ExportFolder
from trackmine.export.frame_choice import BESIDE_DOUBT, IN_GAP, NO_BOX
from trackmine.export.sequence_boxes import BOX
from trackmine.export.splitting import TRAIN, VAL, SplitCandidate, split_sequences
from trackmine.export.thinning import thin
from trackmine.files import Location
from trackmine.schemas.settings.export import ExportSettings
from trackmine.store.edits import Approve, ApprovedBox, Decision
from trackmine.store.saving import record


@pytest.fixture
def run(tmp_path):
    return build_run(tmp_path)


def exported(run, out, **settings):
    """Whether each exported track is doubtful, and the frames."""
    trackmine.export(run, out / "out", images=False, split="none", complete=False, **settings)
    coco = json.loads((out / "out/annotations/instances_train.json").read_text())
    return {box["track_id"]: box["iscrowd"] for box in coco["annotations"]}, [i["frame"] for i in coco["images"]]


def test_a_frame_chosen_for_one_track_carries_the_others_of_its_class(run, tmp_path):
    tracks, frames = exported(run, tmp_path, where="track_id = 'car1'", min_score=0.3, thin=False)
    assert (tracks, frames) == ({"car0": 0, "car1": 0}, list(range(20, 30)))


def test_unnamed_tracks_of_a_named_cluster_are_doubtful_and_corrected_ones_are_background(tmp_path):
    run = build_run(tmp_path, [Thing(f"t{index}", cluster=0, score=0.2) for index in range(5)])
    trackmine.name(run, "bin", cluster=0)
    for track, verdict in (("t2", "cleared"), ("t3", "rejected"), ("t4", "junk")):
        trackmine.name(run, verdict=verdict, tracks=track)
    assert exported(run, tmp_path)[0] == {"t0": 0, "t1": 0, "t2": 1}


def test_unknown_tracks_are_exported_on_request(run, tmp_path):
    tracks, _ = exported(run, tmp_path, category="unknown", sql="SELECT track_id FROM clusters WHERE cluster = -1")
    assert {"odd0", "odd1"} <= tracks.keys()
    assert "car0" not in tracks


def test_a_parked_car_gives_one_frame_and_a_box_is_cut_to_the_frame(tmp_path):
    run = build_run(tmp_path, [Thing("parked", "car", frames=range(30), speed=0, box=(-5, 150, 40, 200))])
    assert exported(run, tmp_path)[1] == [0]
    assert '"bbox": [0.0, 150.0, 40.0, 30.0]' in (tmp_path / "out/annotations/instances_train.json").read_text()


@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(1, 30), st.integers(0, 9)), min_size=1, max_size=6),
    st.sets(st.integers(0, 60), max_size=3),
)
def test_thinning_keeps_the_approved_frames_and_shows_every_track_in_few_others(tracks, approved):
    rows = np.array(
        sorted((start + i, n, speed * i) for n, (start, life, speed) in enumerate(tracks) for i in range(life))
    )
    time, boxes = rows[:, 0] / 10, rows[:, 2:] * [1, 0, 1, 0] + [0, 0, 20, 20]
    approved = np.array(sorted(approved)) / 10
    kept = thin(time, rows[:, 1], boxes, np.zeros(len(rows), bool), np.ones(len(rows), bool), 0.5, 0.7, approved)
    assert set(approved) <= set(kept)
    assert set(rows[np.isin(time, kept), 1]) == set(range(len(tracks)))
    assert len(set(kept)) == len(kept) <= np.ptp(rows[:, 0]) // 5 + 1 + len(tracks) + len(approved)


TRACKS = st.lists(st.tuples(st.integers(0, 400), st.integers(1, 400), st.integers(0, 2)), min_size=1, max_size=4)


@given(st.lists(TRACKS, min_size=1, max_size=8), st.booleans())
def test_validation_never_comes_within_the_gap_of_training_and_every_class_trains(sequences, consecutive):
    candidates, firsts = [], set()
    for number, tracks in enumerate(sequences):
        rows = sorted((start + i, n, kind) for n, (start, life, kind) in enumerate(tracks) for i in range(life))
        boxes = np.zeros(len(rows), BOX)
        boxes["time"], boxes["track"], boxes["category"] = np.divide(rows, (10, 1, 1)).T
        candidates.append(SplitCandidate(str(number), np.unique(boxes["time"]), boxes))
        firsts.add(rows[0][2])  # a class that only comes in a recording's last frames may not train
    split = cover_classes(split_sequences(candidates, ExportSettings()), candidates, ExportSettings(), consecutive)
    trained = set()
    for candidate in candidates:
        train, val = (candidate.times[split.sides[candidate.name] == side] for side in (TRAIN, VAL))
        trained |= set(candidate.boxes["category"][np.isin(candidate.boxes["time"], train)])
        if len(train) and len(val):
            assert split.way == "time"
            assert np.abs(train[:, None] - val).min() >= 2 - 1e-9
            assert not consecutive or train.max() < val.min() or val.max() < train.min()
    assert trained >= firsts


def test_five_like_sequences_are_split_four_to_one(tmp_path):
    run = build_run(tmp_path, [Thing(name, "car", frames=range(3), sequence=name) for name in "abcde"])
    summary = trackmine.export(run, tmp_path / "out", thin=False, images=False)
    assert (summary.split, summary.frames, summary.shared_tracks) == ("sequence", {"train": 12, "val": 3}, 0)


def test_exporting_again_replaces_the_export_and_keeps_the_users_files(run, tmp_path):
    out = tmp_path / "out"
    trackmine.export(run, out)
    (out / "train/notes.txt").write_text("mine")
    (out / "train/.0123.staging").write_text("of an export that was killed")
    trackmine.export(run, out, format="yolo")
    assert not (out / "annotations").exists()
    assert [path.name for path in (out / "train").iterdir()] == ["notes.txt"]
    (out / "annotations").mkdir()
    (out / "annotations/instances_train.json").write_text("mine")
    with pytest.raises(TrackmineError, match="did not write it"):
        trackmine.export(run, out)
    with pytest.raises(TrackmineError, match="neither empty nor an earlier export"):
        trackmine.export(run, tmp_path)


def test_a_mistake_is_explained_before_anything_is_written(run, tmp_path, capsys):
    shutil.rmtree(tmp_path / "frames")
    for words, message in {
        "--class Cars": "did you mean 'car'?",
        "--name car --min-score 1": "no track of 'car' is left",
        "--split sequence": "use --split time",
        "--format mot --masks": "only COCO and YOLO",
        "--format coco": "--no-images",
    }.items():
        assert main(["export", str(run.root), "--out", str(tmp_path / "out"), *words.split()]) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def rows(file):
    with file.open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines))


@pytest.mark.parametrize("form", ["coco", "yolo", "mot"])
def test_every_chosen_track_is_exported_or_listed_with_the_reason(tmp_path, capsys, form):
    things = [
        Thing("long", "car", frames=range(60)),
        Thing("gap", "car", frames=range(36, 40)),
        Thing("outside", "car", box=(400, 20, 420, 60)),
        Thing("faint", "car", score=0.3, frames=range(10, 20)),
        Thing("beside", "car", frames=range(12, 15)),
        Thing("partly-beside", "car", frames=range(15, 21)),
    ]
    run, out = build_run(tmp_path, things), tmp_path / "out"
    assert main(["export", str(run.root), "--out", str(out), "--no-images", "--format", form]) == 0
    reasons = {row["track_id"]: row["reason"] for row in rows(out / "left_out.csv")}
    assert reasons == {"gap": IN_GAP, "outside": NO_BOX} | ({"beside": BESIDE_DOUBT} if form == "yolo" else {})
    written = {row["track_id"] for row in rows(out / "tracks.csv")}
    assert written - {"faint"} == {thing.id for thing in things} - reasons.keys() - {"faint"}
    assert f"{IN_GAP}: 1." in capsys.readouterr().out


def test_tracks_that_were_named_unknown_are_not_joined_by_the_unnamed(run, tmp_path):
    trackmine.name(run, "placeholder", tracks="odd0")
    [edit] = [file for file in (tmp_path / "run/names").iterdir() if pq.read_metadata(file).num_rows]
    table = pq.read_table(edit)  # as format version 1 could store it
    pq.write_table(table.set_column(table.schema.get_field_index("name"), "name", [["unknown"]]), edit)
    assert exported(run, tmp_path)[0].keys() == {"car0", "car1", "person0", "odd0"}
    assert exported(run, tmp_path, category="unknown")[0].keys() == {"odd0"}


def test_renaming_an_oracles_class_leaves_its_doubtful_tracks_doubtful(run, tmp_path):
    record(run, [Decision(track, "renamed", "vehicle") for track in ("car0", "car1")])
    assert exported(run, tmp_path, category="vehicle")[0] == {"car0": 0, "car1": 1}
    assert trackmine.export(run, tmp_path / "out", category="vehicle", images=False).incomplete == {}
    trackmine.name(run, "vehicle", tracks="car1")
    assert exported(run, tmp_path, category="vehicle")[0] == {"car0": 0, "car1": 0}


def test_a_named_track_is_never_doubtful_by_its_mined_score(run, tmp_path):
    trackmine.name(run, "bin", tracks="odd1")
    assert exported(run, tmp_path, category="bin", min_score=0.9)[0] == {"odd1": 0}


def test_approved_frames_are_all_exported_and_exactly_as_approved(tmp_path):
    run = build_run(tmp_path, [Thing("car", "car", frames=range(60)), Thing("far", "car", box=(200, 20, 230, 50))])
    approved = {3: [(25, 21, 55, 61), (100, 100, 120, 130)], 4: [], 29: [(78, 20, 108, 60)], 46: [(112, 20, 142, 60)]}
    record(run, [Approve("street", frame, "car", list(map(ApprovedBox, own))) for frame, own in approved.items()])
    summary = trackmine.export(run, tmp_path / "out", images=False)
    splits = {int(row["frame"]): row["split"] for row in rows(tmp_path / "out/frames.csv")}
    assert [splits[frame] for frame in approved] == ["train", "train", "train", "val"]  # the last two lie in the gap
    boxes = pq.read_table(tmp_path / "out/boxes.parquet").to_pylist()
    for frame, own in approved.items():
        assert sorted((b["x1"], b["y1"], b["x2"], b["y2"]) for b in boxes if b["frame"] == frame) == own
    assert summary.approved_frames == 4


def test_a_recording_that_is_mined_meanwhile_is_not_exported(tmp_path):
    run = build_run(tmp_path, [Thing(day, "car", frames=range(2), sequence=day) for day in ("monday", "tuesday")])
    run.save_manifest(run.manifest.model_copy(update={"sequences": run.manifest.sequences[:1]}))
    trackmine.export(run.root.uri, tmp_path / "out")
    assert {row["sequence"] for row in rows(tmp_path / "out/frames.csv")} == {"monday"}


def test_an_unfinished_file_never_lies_in_the_data_set(run, tmp_path):
    (folder := ExportFolder(Location.of(tmp_path / "out"), run.staging)).start(["train/a.txt"], {})
    with folder.staged("train/a.txt") as draft:
        draft.write_text("half")
        assert not list((tmp_path / "out").rglob("*.staging"))
    assert (tmp_path / "out/train/a.txt").read_text() == "half"
