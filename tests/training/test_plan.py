import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

import trackmine
from tests.runs import HEIGHT, WIDTH, Thing, build_run, street, write_rows
from trackmine.api.train import parse_settings, plan_training
from trackmine.schemas.manifest import ModelVersion
from trackmine.training.runtime.subselection import cover
from trackmine.training.starts import Start

START = Start(ModelVersion(id="test", revision="0"), "detr", ["car", "person", "bicycle"], print)
RIDER = Thing("rider", "person", frames=range(20), box=(100, 60, 120, 120))
BICYCLE = Thing("bicycle", "bicycle", 1, frames=range(20), box=(88, 92, 136, 132))


def plan(run, clusters=(), **settings):
    return plan_training([run], clusters, START, parse_settings({"held_out": 0} | settings))


def tracks(planned, role):
    return {mark.track: mark.label for each in planned.examples for mark in each.marks if mark.role == role}


def test_sure_known_tracks_and_named_ones_are_taught_and_the_rest_spared(tmp_path):
    run = build_run(tmp_path)
    trackmine.name(run, "crate", tracks=["a0", "a1"])
    trackmine.name(run, "Car", tracks="b0")
    trackmine.name(run, verdict="junk", tracks="person0")
    planned = plan(run)
    assert tracks(planned, "taught") == {"car0": "car", "a0": "crate", "a1": "crate", "b0": "car"}
    assert {"person0", "odd0"} <= tracks(planned, "spared").keys()


def test_a_cluster_is_a_class_less_the_tracks_that_were_rejected_from_it(tmp_path):
    run = build_run(tmp_path)
    trackmine.name(run, verdict="rejected", tracks=["b1", "car0"])
    planned = plan(run, clusters=[1])
    assert {track for track, name in tracks(planned, "taught").items() if name == "cluster-1"} == {"b0", "b2", "b3"}
    assert tracks(planned, "rejected") == {"b1": "cluster-1", "car0": "car"}


def test_the_best_clusters_become_classes(tmp_path):
    assert plan(build_run(tmp_path), "best").taught == ["car", "cluster-0", "cluster-1", "person"]


def test_a_track_that_is_kept_out_is_taught_in_no_frame(tmp_path):
    planned = plan(build_run(tmp_path), clusters=[0], held_out=0.3)
    assert list(tracks(planned, "held_out").values()) == ["cluster-0"] * 2
    assert not tracks(planned, "held_out").keys() & tracks(planned, "taught").keys()


def test_a_small_budget_of_frames_still_shows_every_class(tmp_path):
    things = [Thing(f"car{i}", "car", frames=range(4 * i, 4 * i + 3)) for i in range(12)]
    run = build_run(tmp_path, [*things, Thing("rare", "person", frames=range(60, 63))])
    assert plan(run, max_frames=2).taught == ["car", "person"]


def test_a_rider_and_a_bicycle_become_one_cyclist(tmp_path):
    run = build_run(tmp_path, [RIDER, BICYCLE])
    [example] = plan(run).examples
    assert example.labels("taught") == ["cyclist", "person"]
    assert example.boxes("taught")[0] * (WIDTH, HEIGHT, WIDTH, HEIGHT) == pytest.approx((108, 60, 156, 132), abs=0.01)
    assert plan(run, cyclists=False).taught == ["bicycle", "person"]


@pytest.mark.parametrize("frames", [range(20), range(4, 11)])
def test_walking_past_a_parked_bicycle_makes_no_cyclist(tmp_path, frames):
    pixels_a_frame = 1.4 / 10 * 60 / 1.7
    walker = replace(RIDER, speed=pixels_a_frame, box=(67, 70, 87, 130))
    run = build_run(tmp_path, [walker, replace(BICYCLE, speed=0, frames=frames)])
    assert plan(run).taught == ["bicycle", "person"]


def test_a_bicycle_at_another_depth_makes_no_cyclist(tmp_path):
    run = build_run(tmp_path, [RIDER, BICYCLE])
    rows = [row | {"z": 10 + 2 * (row["track_id"] == "rider")} for row in run.table("observations").to_pylist()]
    write_rows(run, "observations", "sequence-0", rows)
    assert plan(run).taught == ["bicycle", "person"]


def test_with_no_ground_plane_only_rows_without_objects_are_background(tmp_path):
    [example] = plan(build_run(tmp_path, [Thing("car", "car", box=(20, 60, 60, 120))])).examples
    beside, above, below = cover(
        np.array([(0.7, 0.35, 0.9, 0.65), (0, 0, 1, 0.3), (0, 0.7, 1, 1)]), example.background_mask
    )
    assert (beside, above, below) == (0, 1, 1)


def test_with_a_ground_plane_its_masks_are_the_background(tmp_path):
    run = build_run(tmp_path, [Thing("car", "car")])
    zones = coco.frPyObjects(np.array([(0, 135, 160, 45), (160, 0, 160, 45)], float), HEIGHT, WIDTH)
    ground, overhead = ({"size": zone["size"], "counts": zone["counts"].decode()} for zone in zones)
    write_rows(
        run, "keyframes", "sequence-0", [{"sequence": "street", "frame": 5, "ground": ground, "overhead": overhead}]
    )
    corners = np.array([(0, 0.75, 0.5, 1), (0.5, 0, 1, 0.25), (0.5, 0.75, 1, 1)])
    assert cover(corners, plan(run).examples[0].background_mask).tolist() == [1, 1, 0]


def test_a_coco_data_set_adds_its_images_and_classes(tmp_path):
    (tmp_path / "set/images").mkdir(parents=True)
    Image.new("RGB", (200, 100)).save(tmp_path / "set/images/a.png")
    labels = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "CAR"}, {"id": 2, "name": "yak"}],
        "annotations": [{"image_id": 1, "category_id": n, "bbox": [20 * n, 10, 20, 40]} for n in (1, 2)],
    }
    (tmp_path / "set/labels.json").write_text(json.dumps(labels), encoding="utf-8-sig")
    planned = plan(build_run(tmp_path), with_coco=tmp_path / "set")
    assert planned.taught == ["car", "person", "yak"]
    assert planned.examples[-1].complete == ("car", "yak")
    assert planned.examples[-1].boxes("taught")[0] == pytest.approx((0.1, 0.1, 0.2, 0.5))


def test_nothing_to_train_on_says_what_to_do(tmp_path):
    run = build_run(tmp_path, [thing for thing in street() if not thing.label])
    with pytest.raises(trackmine.TrackmineError, match=r"nothing to train on.*--clusters"):
        plan(run)
    with pytest.raises(trackmine.TrackmineError, match="no cluster 9; its clusters are 0 to 1"):
        plan(run, clusters=[9])


def test_a_name_that_coco_lists_but_never_labelled_is_not_a_known_class():
    assert replace(START, classes=["N/A", "person", "window", "toothbrush", "bollard"]).placeholders == {
        "N/A",
        "window",
    }
