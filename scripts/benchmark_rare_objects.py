"""Whether mining's savings on a still camera lose rare objects. A few are pasted into PETS, and into its empty scene.

    python scripts/benchmark_rare_objects.py DATA WORK [--release CHECKOUT] [--seed N]

Each is the box of one of COCO's objects, and is there for three seconds. Every other one glides, and the rest stand.
It is found if one track overlaps it at IoU 0.5 on half of its frames.
"""

import argparse
import json
import shutil
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from measuring import mine
from novel_sets import EDGES

import trackmine
from trackmine.geometry.boxes import iou

CLASSES = "elephant", "zebra", "bus", "airplane", "giraffe", "dog", "train", "teddy bear"
FPS, SHOWN, PERIOD = 7, 21, 33  # frames. The period is out of step with the shards.
LENGTH, GLIDE = 110, 4  # pixels; pixels a frame


def patches(coco):
    """Cut out the largest object of each class."""
    labels = json.loads((coco / "instances.json").read_text())
    ids, files = {each["name"]: each["id"] for each in labels["categories"]}, {e["id"]: e for e in labels["images"]}
    for name in CLASSES:
        own = max((each for each in labels["annotations"] if each["category_id"] == ids[name]), key=lambda e: e["area"])
        x, y, width, height = map(round, own["bbox"])
        patch = cv2.imread(str(coco / "images" / files[own["image_id"]]["file_name"]))[y : y + height, x : x + width]
        yield cv2.resize(patch, None, fx=(scale := LENGTH / max(width, height)), fy=scale, interpolation=cv2.INTER_AREA)


def write_footage(frames, coco, folder, seed):
    """Give each class's boxes, by frame."""
    random, frames, boxes = np.random.default_rng(seed), [each.copy() for each in frames], {}
    for index, (name, patch) in enumerate(zip(CLASSES, patches(coco), strict=True)):
        (left, top), (height, width) = random.integers((20, 150), (540, 440)), patch.shape[:2]
        for step in range(SHOWN):
            x, number = left + index % 2 * GLIDE * step, index * PERIOD + step + FPS
            frames[number][top : top + height, x : x + width] = patch
            boxes.setdefault(name, {})[number] = np.array([x, top, x + width, top + height])
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{number:04}.jpg"), frame)
    return boxes


def labels_found(run, boxes):
    """Give the label of each object's track, by the object's class."""
    rows = trackmine.query(run, "FROM observations JOIN tracks USING (track_id, sequence)").to_pandas()
    for name, own in boxes.items():
        near = rows[rows.frame.isin(own)]
        hits = near[
            iou(near[list(EDGES)].to_numpy(), np.array([own[each] for each in near.frame]).reshape(-1, 4)) >= 0.5
        ]
        if len(hits) and hits.track_id.value_counts().max() >= SHOWN / 2:
            yield name, hits.label.fillna("unknown")[hits.track_id == hits.track_id.mode()[0]].iloc[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="Chooses the objects' places.")
    arguments = parser.parse_args()
    with av.open(str(arguments.data / "pets09/S2L1.mp4")) as video:
        busy = [each.to_ndarray(format="bgr24") for each in islice(video.decode(video=0), len(CLASSES) * PERIOD + FPS)]
    for scene, frames in (("busy", busy), ("empty", [np.median(busy[::10], 0).astype(np.uint8)] * len(busy))):
        truth = write_footage(frames, arguments.data / "coco", footage := arguments.work / scene, arguments.seed)
        for checkout in dict.fromkeys([None, arguments.release]):
            shutil.rmtree(run := arguments.work / f"{scene}-{'release' if checkout else 'run'}", ignore_errors=True)
            cost, found = mine([footage], run, "--fps", str(FPS), checkout=checkout), dict(labels_found(run, truth))
            print(f"{run.name}: {len(found)} of {len(CLASSES)} found in {cost.seconds:.0f} s, as {found}", flush=True)
