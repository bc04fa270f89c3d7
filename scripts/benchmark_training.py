"""Detectors trained on mined tracks, against the oracle: the paper's Table 1, forgetting, and a class from nothing.

    python scripts/benchmark_training.py DATA WORK [ROW...]

DATA is the folder of public data. WORK keeps the runs, models and encoder features, so a repeat does only what is left.
"""

import argparse
import resource
import shutil
import time
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from trackmine.detectors.detr.features import FeatureCache
from trackmine.training.starts import detr_start, rcnn_start

import trackmine
from trackmine.api.evaluate_tracks import mined_boxes
from trackmine.api.train import parse_settings, plan_training, train_plan
from trackmine.detectors.detr.detector import class_names
from trackmine.detectors.detr.network import SplitDetr
from trackmine.detectors.faster_rcnn.mosaics import whole
from trackmine.evaluation.box_labels import read_box_labels
from trackmine.evaluation.detections import COCO_IOUS, ScoredBoxes, mean_precision, score_detections
from trackmine.files import Location
from trackmine.geometry.boxes import clip, iou_matrix
from trackmine.geometry.sizes import DETECTOR_SIDES, detector_size
from trackmine.inference.weights import find_weights
from trackmine.training.runtime.examples import Example, Mark
from trackmine.training.runtime.optimising import reduced_precision

TABLE = ("tracks", "true-labels", "detections", "tracks-coco", "no-sub-selection")
ROWS = (*TABLE, "new-car", "window", "window-rcnn")
SETTINGS = {
    "no-sub-selection": {"likeness": False},
    "true-labels": {"likeness": False},
    "window-rcnn": {"detector": "faster-rcnn", "weights": "resnet18", "steps": 500, "batch": 1},
}
INPUTS = ("kitti-raw", "kitti-tracking", "video/kitti-residential.mp4")
TRACK_LABELS = {
    "2011_09_26_drive_0005_sync": "kitti-raw-labels/2011_09_26_drive_0005.txt",
    "0001": "kitti-tracking/training/label_02/0001.txt",
}
A_WINDOW = "sequence = 'kitti-residential' AND frame = 198 AND 307 BETWEEN x1 AND x2 AND 117 BETWEEN y1 AND y2"
NAMED_WINDOWS = 20
KITTI_CLASSES = {"car": "car", "pedestrian": "person", "cyclist": "cyclist"}


class TestSet:
    """Training leaves the encoder as it is, so the oracle's features serve every model."""

    def __init__(self, images, labels, work, oracle):
        self.truth, self.files = read_box_labels(Location.of(labels)), {file.stem: file for file in images.iterdir()}
        self.folder, self.autocast = work / "test-images", reduced_precision(torch.device("cpu"), "auto")
        self.folder.mkdir(exist_ok=True)
        self.features = FeatureCache(work / "features", self.folder, oracle, self.autocast)

    def score(self, weights, names=None, ious=()):
        truth, model, rows = self.truth.only(names or self.truth.names), SplitDetr(weights), []
        classes = np.array(class_names(weights))
        for place, name in enumerate(truth.names):
            with Image.open(self.files[name]) as picture:
                if not (resized := self.folder / f"{name}.png").exists():
                    size = detector_size(*picture.size, DETECTOR_SIDES)
                    Image.fromarray(
                        cv2.resize(np.asarray(picture.convert("RGB")), size, interpolation=cv2.INTER_CUBIC)
                    ).save(resized, compress_level=1)
                extent = picture.size
            grid = self.features[whole(Example(resized.name, name, ()), self.folder)]
            with torch.no_grad(), self.autocast:
                [answer] = model(grid[None])
            scores, labels = answer.logits.softmax(1)[:, :-1].max(1)
            boxes = clip(answer.corners.numpy() * (extent * 2), *extent)
            kept = scores.numpy() >= 0.01
            rows.append((np.full(kept.sum(), place), classes[labels][kept], scores.numpy()[kept], boxes[kept]))
        return score_detections(ScoredBoxes(*map(np.concatenate, zip(*rows, strict=True))), truth, ious=ious)


class Benchmark:
    def __init__(self, data, work):
        self.data, self.work = data, work
        self.oracle = detr_start(None, []).version.id
        encoder = SplitDetr(find_weights(self.oracle))
        self.kitti = TestSet(data / "kitti-object/training/image_2", data / "kitti-object", work, encoder)
        self.coco = TestSet(data / "coco/images", data / "coco/instances.json", work, encoder)
        self._scores = {}

    @cached_property
    def run(self):
        return self.mined("run", INPUTS)

    def mined(self, name, inputs, **settings):
        if not (self.work / name / "clusters/clusters.parquet").exists():
            trackmine.mine([self.data / each for each in inputs], self.work / name, **settings)
            trackmine.cluster(self.work / name)
        return trackmine.open_run(self.work / name)

    def train(self, row):
        """Every row goes through the same job. Only the labels differ."""
        run = self.run if row in TABLE else self.named_cars() if row == "new-car" else self.named_windows()
        given = {"feature_cache": self.work / "features"} | SETTINGS.get(row, {})
        settings = parse_settings(given | ({"with_coco": self.data / "coco"} if row == "tracks-coco" else {}))
        start = detr_start(None, [run]) if settings.detector == "detr" else rcnn_start(settings.weights)
        plan = plan_training([run], (), start, settings)
        if row.startswith("window"):
            self.keep_out_other_windows(plan)
        elif row == "tracks-coco":
            self.keep_half_of_coco(plan)
        elif row == "no-sub-selection":
            plan.examples = [_only(each, "taught", "held_out", complete=tuple(plan.taught)) for each in plan.examples]
        elif row in ("true-labels", "detections"):
            marks, complete = (
                (self.true_marks(), tuple(KITTI_CLASSES.values()))
                if row == "true-labels"
                else (self.detected_marks(), ())
            )
            plan.examples = [
                replace(e, marks=marks[e.origin], complete=complete) for e in plan.examples if e.origin in marks
            ]
        before, started = _child_seconds(), time.monotonic()
        trained = train_plan(plan, [run], start, self.work / "models" / row, settings)
        if cost := _child_seconds() - before:
            memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
            print(f"  {row}: {cost:.0f} core-seconds, {time.monotonic() - started:.0f} s, at most {memory:.1f} GB")
        return trained

    def keep_half_of_coco(self, plan):
        trained_on = set(self.coco.truth.names[::2])
        plan.examples = [each for each in plan.examples if each.from_run or Path(each.origin).stem in trained_on]

    def true_marks(self):
        marks = defaultdict(tuple)
        for sequence, file in TRACK_LABELS.items():
            truth = read_box_labels(Location.of(self.data / file))
            [size] = self.run.query(
                "SELECT DISTINCT width, height FROM frames WHERE sequence = ?", [sequence]
            ).to_pylist()
            for image, name, box in zip(truth.images, truth.classes, truth.boxes / ([*size.values()] * 2), strict=True):
                role = "taught" if name in KITTI_CLASSES else "spared"
                marks[f"{sequence}, frame {truth.names[image]}"] += (
                    Mark(role, tuple(box.tolist()), KITTI_CLASSES.get(name, ""), f"{sequence} {image // 10}"),
                )
        return marks

    def detected_marks(self):
        marks = defaultdict(tuple)
        for row in self.run.query(
            """
            SELECT sequence, frame, d.label, [d.x1 / width, d.y1 / height, d.x2 / width, d.y2 / height] AS box
            FROM (SELECT sequence, frame, unnest(detections) AS d FROM keyframes) JOIN frames USING (sequence, frame)
            WHERE d.score >= 0.3 ORDER BY ALL
            """
        ).to_pylist():
            marks["{sequence}, frame {frame}".format(**row)] += (Mark("taught", tuple(row["box"]), row["label"]),)
        return marks

    def named_cars(self):
        """Stands in for a user: a cluster is named `car` if most of its tracks follow a car of the first run."""
        run, on_car = self.mined("run-without-cars", INPUTS, hide_class=["car"]), Counter()
        for sequence in run.manifest.sequences:
            hidden, seen = mined_boxes(run, sequence.name), mined_boxes(self.run, sequence.name)
            ids = run.query("SELECT track_id FROM tracks WHERE sequence = ? ORDER BY 1", [sequence.name])["track_id"]
            for frame, number, box in zip(hidden.frames, hidden.ids, hidden.boxes, strict=True):
                cars = seen.boxes[(seen.frames == frame) & (seen.classes == "car")]
                on_car[ids[number - 1].as_py()] += (iou_matrix(box[None], cars) >= 0.5).any()
        votes = defaultdict(list)
        for row in run.query(
            "SELECT track_id, cluster, frame_count FROM clusters JOIN tracks USING (track_id) WHERE cluster >= 0"
        ).to_pylist():
            votes[row["cluster"]].append(on_car[row["track_id"]] >= row["frame_count"] / 2)
        for cluster, own in sorted(votes.items()):
            if np.mean(own) > 0.5:
                print(f"  cluster {cluster}: {sum(own)} of {len(own)} tracks are cars")
                trackmine.name(run, "car", cluster=cluster)
        return run

    @cached_property
    def windows(self):
        """The tracks in the cluster of one window, the most typical first."""
        return self.run.query(
            f"""
            SELECT track_id FROM clusters WHERE cluster = (
                SELECT nearest_cluster FROM clusters JOIN observations USING (track_id) WHERE {A_WINDOW}
                ORDER BY (x2 - x1) * (y2 - y1) LIMIT 1
            ) ORDER BY outlier_score, track_id
            """
        )["track_id"].to_pylist()

    def named_windows(self):
        if not (folder := self.work / "run-windows").exists():
            shutil.copytree(self.run.root.path, folder)
            trackmine.name(folder, "window", tracks=self.windows[:NAMED_WINDOWS])
        return trackmine.open_run(folder)

    def keep_out_other_windows(self, plan):
        """`train` keeps out three of twenty, which is too few to judge by."""
        others, role = set(self.windows[NAMED_WINDOWS:]), {"role": "held_out", "label": "window"}
        plan.examples = [
            replace(each, marks=tuple(mark._replace(**role) if mark.track in others else mark for mark in each.marks))
            for each in plan.examples
        ]

    def score(self, test, model, names=None, ious=()):
        if (key := (test, model.version.revision, tuple(names or ()), ious)) not in self._scores:
            self._scores[key] = test.score(model, names, ious)
        return self._scores[key]

    def report(self, row):
        oracle = find_weights(self.oracle)
        trained = None if row == "oracle" else self.train(row)
        for each in trained.results if row not in ("oracle", *TABLE) else ():
            if each.name in ("window", "car") and each.recall:
                print(
                    f"  {each.name}: recall {each.recall[1]:.0%} on {each.held_out_tracks} tracks kept out, and "
                    f"{each.extra_per_frame[1]:.1f} extra boxes a frame; see {trained.gallery}"
                )
        if row == "window-rcnn":
            return
        model = find_weights(trained.model.path) if trained else oracle
        ious, names = (0.5,) * (row == "new-car"), self.coco.truth.names[1::2] if row == "tracks-coco" else None
        own, other = (self.score(self.kitti, each, None, ious) for each in (model, oracle))
        own["COCO"], other["COCO"] = (
            mean_precision(list(self.score(self.coco, each, names, COCO_IOUS).values())) for each in (model, oracle)
        )
        print(row + " (IoU 0.5)" * bool(ious))
        for name, score in own.items():
            print(
                f"  {name:<11} {score!s:<22}" + f" less the oracle's: {score - other[name]}" * (row != "oracle"),
                flush=True,
            )


def _only(example, *roles, **changes):
    return replace(example, marks=tuple(mark for mark in example.marks if mark.role in roles), **changes)


def _child_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="ROW", help=f"Of {', '.join(ROWS)}.")
    arguments = parser.parse_args()
    if strangers := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(strangers)}")
    arguments.work.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(arguments.data.resolve(), arguments.work.resolve())
    for each in ("oracle", *arguments.rows):
        benchmark.report(each)
