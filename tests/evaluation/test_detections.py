import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import trackmine
from trackmine.cli.main import main
from trackmine.evaluation.detections import COCO_IOUS, mean_precision

COLUMNS = ("frame", "label", "score", "x1", "y1", "x2", "y2")


def detections(folder, rows, **columns):
    table = pa.Table.from_pylist([dict(zip(COLUMNS, row, strict=True), sequence="s", **columns) for row in rows])
    pq.write_table(table, folder / "found.parquet")
    return folder / "found.parquet"


def kitti_line(name, box, truncation=0, occlusion=0):
    return f"{name} {truncation} {occlusion} 0 {' '.join(map(str, box))} 1 1 1 0 0 9 0\n"


def place(index, height=40):
    return 100 * index, 0, 100 * index + 50, height


@pytest.mark.parametrize("seed", range(3))
def test_coco_ap_is_that_of_pycocotools(tmp_path, seed):
    random, labels, results = np.random.default_rng(seed), [], []
    for number in range(1, 120):
        entry = {"image_id": int(random.integers(12)), "category_id": int(random.integers(2))}
        box = np.concatenate([random.integers(0, 200, 2), random.integers(20, 90, 2)])
        labels.append(entry | {"id": number, "bbox": box.tolist(), "area": 999, "iscrowd": int(number % 17 == 0)})
        for _ in range(random.integers(3)):
            results.append(entry | {"bbox": (box + random.normal(0, 4, 4)).tolist(), "score": random.random()})
    images, categories = (
        [{"id": n, "file_name": f"x/{n:06}.jpg"} for n in range(12)],
        [{"id": n, "name": "ab"[n]} for n in (0, 1)],
    )
    (file := tmp_path / "labels.json").write_text(
        json.dumps({"info": {}, "images": images, "categories": categories, "annotations": labels})
    )
    rows = [
        (r["image_id"], "ab"[r["category_id"]], r["score"], *r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:]))
        for r in results
    ]
    theirs = COCOeval(COCO(file), COCO(file).loadRes(results), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    for ious, expected in ((COCO_IOUS, theirs.stats[0]), ((), theirs.stats[1])):
        ours = mean_precision(list(trackmine.evaluate_detections(detections(tmp_path, rows), file, iou=ious).values()))
        assert ours.ap == pytest.approx(100 * expected, abs=0.01)
        assert ours.interval[0] < ours.ap < ours.interval[1]


def test_kitti_excuses_vans_hard_cars_dont_care_and_small_boxes(tmp_path):
    lines = [
        *(kitti_line("Car", place(n)) for n in range(4)),
        kitti_line("Van", place(4)),
        kitti_line("Car", place(5), occlusion=2),
        kitti_line("Car", place(6), truncation=0.4),
        kitti_line("DontCare", (690, 0, 800, 90)),
        kitti_line("Pedestrian", place(9)),
    ]
    (tmp_path / "street.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    excused = [(0, "car", 0.99, *box) for box in (*map(place, range(4, 8)), place(8, height=20))]
    # Right, wrong (IoU 0.6), right: precision is 1 up to a quarter of the cars, and 2/3 up to half.
    judged = [(0, "car", 0.9, *place(0)), (0, "car", 0.8, 100, 0, 130, 40), (0, "car", 0.7, *place(2))]
    found = detections(tmp_path, [*excused, *judged, (0, "person", 0.5, *place(9))], file="street.png")
    scores = trackmine.evaluate_detections(found, tmp_path)
    assert {name: (s.ap, s.objects) for name, s in scores.items()} == {
        "car": (pytest.approx(100 * (1 / 4 + 2 / 3 / 4)), 4),
        "pedestrian": (100, 1),
    }
    assert trackmine.evaluate_detections(found, tmp_path, iou=[0.5])["car"].ap == 75


def test_a_video_is_scored_on_the_chosen_frames_under_another_name(tmp_path, capsys):
    (labels := tmp_path / "gt.txt").write_text("".join(f"{frame},1,10,10,20,40,1,-1,-1,-1\n" for frame in range(1, 41)))
    found = detections(tmp_path, [(frame, "Walker", 0.9, 10, 10, 30, 50) for frame in range(20, 40)])
    command = ["evaluate", "detections", str(found), "--labels", str(labels), "--class", "person=walker", "--json"]
    for more, expected in (([], 100 * 51 / 101), (["--first-frame", "20"], 100)):
        assert main(command + more) == 0
        assert json.loads(capsys.readouterr().out)["person"]["ap"] == pytest.approx(expected)


def test_labels_that_do_not_fit_are_refused_with_the_cause(tmp_path):
    found = detections(tmp_path, [(0, "car", 0.9, *place(0))])
    (tmp_path / "000007.txt").write_text(kitti_line("Car", place(0)))
    with pytest.raises(trackmine.TrackmineError, match="labels none of the frames"):
        trackmine.evaluate_detections(found, tmp_path)
    (tmp_path / "000000.txt").write_text(kitti_line("Car", ("1,5", 0, 9, 9)))
    with pytest.raises(trackmine.TrackmineError, match=r"000000.txt, line 1.*decimal points"):
        trackmine.evaluate_detections(found, tmp_path)
