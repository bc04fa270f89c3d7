"""The self-learning camera: the paper's Table 2, a moving camera, speed and memory.

    python scripts/benchmark_self_learning.py DATA [--part ols1|pets|car|cost]... [--work FOLDER] [--every N]

DATA holds caviar/, pets09/, video/, kitti-raw/ and kitti-raw-labels/. The oracle's detections are kept in --work.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from itertools import islice, product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import trackmine
from trackmine.cores import usable_threads
from trackmine.detectors.camera.camera import Camera
from trackmine.detectors.camera.features import Features
from trackmine.detectors.camera.storage import Card
from trackmine.detectors.camera.streaming import tracked_frames
from trackmine.detectors.camera.threshold import PastScores, rerank
from trackmine.detectors.registry import find_detector, open_detector
from trackmine.evaluation.box_labels import BoxLabels, read_box_labels
from trackmine.evaluation.detections import ScoredBoxes, score_detections
from trackmine.files import Location
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_weights
from trackmine.schemas.settings.detection import LearningSettings
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence

PETS, PETS_LEARNT = "pets09/S2L1.mp4", 398
PAPER = {"refine": False, "margin": 0}
METHODS = {
    "I-EIT": PAPER | {"joint": False},
    "EIT": PAPER,
    "I-EIT, refined": {"joint": False},
    "EIT, refined (default)": {},
}
ENGINE = Engine(threads=usable_threads())


class SharedFeatures(Features):
    """The methods all meet the same first seed, so they can share one fit and each frame's cells."""

    latest = (None, None)

    def cells(self, resized):
        if not np.array_equal(self.latest[0], resized):
            self.latest = resized, super().cells(resized)
        return self.latest[1]


def frames_of(path):
    [sequence], _ = find_sequences([str(path)], SourceSettings())
    return read_sequence(sequence)


def picture(frame):
    return frame.read((frame.width, frame.height))


@cache
def oracle():
    return open_detector(find_detector("oracle"), ENGINE)


def oracle_people(kept, number, image):
    if not (file := kept / f"{number}.npy").exists():
        [found] = oracle()([image])
        kept.mkdir(parents=True, exist_ok=True)
        np.save(file, np.column_stack([found.boxes, found.scores])[found.labels == "person"])
    rows = np.load(file)
    return rows[:, :4], rows[:, 4]


def caviar_labels(file):
    frames = ElementTree.parse(file).getroot().findall("frame")
    boxes = [(place, box) for place, frame in enumerate(frames) for box in frame.findall("objectlist/object/box")]
    rows = np.array([[place, *(int(box.get(key)) for key in ("xc", "yc", "w", "h"))] for place, box in boxes])
    corners = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
    names, none = [frame.get("number") for frame in frames], np.zeros(len(rows))
    return BoxLabels(names, rows[:, 0], np.full(len(rows), "person"), corners, none, none, none > 0, "mot", True)


def person_ap(detections, truth):
    """At IoU 0.5, from a pair of boxes and scores for each labelled frame."""
    images = np.repeat(np.arange(len(detections)), [len(scores) for _, scores in detections])
    boxes, scores = (np.concatenate(column) for column in zip(*detections, strict=True))
    found = ScoredBoxes(images, np.full(len(images), "person"), scores, boxes)
    return score_detections(found, truth, {max(set(truth.classes), key=truth.classes.tolist().count): "person"})


def reranked(detections, descriptions):
    """DbD needs all of the scored frames at once. Its seeds are their top detections."""
    past, scores = PastScores(), np.concatenate([scores for _, scores in detections])
    past.add(scores)
    seeds = np.concatenate(descriptions)[scores >= past.threshold(LearningSettings().seed_share)].astype(np.float32)
    return [(b, rerank(d.astype(np.float32), s, seeds)) for (b, s), d in zip(detections, descriptions, strict=True)]


def table(video, truth, learnt, kept):
    """One column pair of Table 2. The frames before `learnt` are adapted on, and those that `truth` names scored."""
    cameras, shared = {}, {}
    for kind in ("network", "fisher"):
        plain = Card.new("person", LearningSettings(features=kind)).features(ENGINE)
        shared[kind] = SharedFeatures(plain.pixels, plain.trunk)
        for name, settings in METHODS.items():
            cameras[name, kind] = Camera("person", LearningSettings(features=kind, **settings), shared[kind])
    for frame in tracked_frames(islice(frames_of(video), learnt), LearningSettings().tracking_rate):
        image = picture(frame)
        for camera in cameras.values():
            camera.learn_from(image, partial(oracle_people, kept, frame.number, image))
    detectors = {key: camera.detector() for key, camera in cameras.items()}
    detections, descriptions = {key: [] for key in [("oracle", ""), *detectors]}, {kind: [] for kind in shared}
    for frame in (frame for frame in frames_of(video) if str(frame.number) in truth.names):
        boxes, scores = oracle_people(kept, frame.number, image := picture(frame))
        detections["oracle", ""].append((boxes, scores))
        for key, detector in detectors.items():
            [found] = detector([image])
            detections[key].append((found.boxes, found.scores))
        for kind, features in shared.items():
            resized, to_cells = features.resize(image)
            descriptions[kind].append(features.cells(resized).describe(boxes * to_cells).astype(np.float16))
    detections |= {
        ("DbD", kind): reranked(detections["oracle", ""], described) for kind, described in descriptions.items()
    }
    scores = {key: score for key, found in detections.items() for score in person_ap(found, truth).values()}
    for (name, kind), score in scores.items():
        print(f"  {name:24}{kind:9}", score, flush=True)
    for kind, (alone, joint) in product(shared, zip(list(METHODS)[::2], list(METHODS)[1::2], strict=True)):
        print(f"  {joint} less {alone}, {kind}:", scores[joint, kind] - scores[alone, kind])


def ols1(data, work):
    truth = caviar_labels(data / "caviar/fols1gt.xml")
    table(data / "caviar/OneLeaveShop1front.mpg", truth, len(truth.names), work / "ols1")


def pets(data, work, every):
    truth = read_box_labels(Location.of(data / "pets09/gt.txt"))
    unseen = truth.only([name for name in truth.names if int(name) >= PETS_LEARNT][::every])
    table(data / PETS, unseen, PETS_LEARNT, work / "pets")


def car(data, work):
    [drive] = data.glob("kitti-raw/*/*_drive_0005*")
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        adapt = partial(trackmine.adapt, data / "video/kitti-residential.mp4", label="car")
        models = {name: adapt(Path(scratch, name), joint=name == "EIT").out.uri for name in ("I-EIT", "EIT")}
        for name, detector in (models | {"oracle": "oracle"}).items():
            found = trackmine.detect(detector, drive, Path(scratch, f"{name}.parquet")).out.uri
            labels = data / "kitti-raw-labels/2011_09_26_drive_0005.txt"
            for iou in (0.5, 0.7):
                score = trackmine.evaluate_detections(found, labels, classes={"car": "car"}, iou=[iou])["car"]
                print(f"  {name:9} car AP at IoU {iou}: {score}", flush=True)


def seconds_each(function, items):
    function(items[0])
    start = time.perf_counter()
    for item in items:
        function(item)
    return (time.perf_counter() - start) / len(items)


def cost(data, work, count=300):
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        short = run_adapt(data / PETS, Path(scratch, "short"), count // 10)
        start, model = time.perf_counter(), str(Path(scratch, "long"))
        long = run_adapt(data / PETS, model, count)
        adapting = (time.perf_counter() - start) / count
        print(
            f"  peak {short:.0f} MB on {count // 10} frames, {long:.0f} MB on {count}: {long / short:.2f} times",
            flush=True,
        )
        images = [picture(frame) for frame in islice(frames_of(data / PETS), PETS_LEARNT, PETS_LEARNT + 15)]
        adapted = open_detector(find_detector(model), ENGINE)
        detecting = seconds_each(lambda image: adapted([image]), images)
    import torch  # only now: a child's peak memory starts from its parent's
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    folder = fetch_weights(MiningSettings().oracle).folder
    processor, stock = AutoImageProcessor.from_pretrained(folder), AutoModelForObjectDetection.from_pretrained(folder)
    with torch.inference_mode():
        peer = seconds_each(lambda image: stock(**processor(image, do_resize=False, return_tensors="pt")), images)
    for name, seconds in (("stock oracle", peer), ("adapted detector", detecting), ("adapt, with start-up", adapting)):
        print(f"  {name:22}{seconds:.3f} s a frame, {peer / seconds:.1f} times the stock oracle's speed")


def run_adapt(video, out, frames):
    """The whole command. Gives its peak memory in MB."""
    command = [sys.executable, "-m", "trackmine", "adapt", video, "--class", "person", "--out", out]
    command += ["--last-frame", str(frames - 1)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("trackmine adapt failed")
    return usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=("ols1", "pets", "car", "cost"), action="append")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmark-self-learning"))
    parser.add_argument("--every", type=int, default=1, help="Score one in this many of the unseen frames of PETS.")
    arguments = parser.parse_args()
    parts = {"ols1": ols1, "pets": partial(pets, every=arguments.every), "car": car, "cost": cost}
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.part or parts:
        print(name, flush=True)
        parts[name](arguments.data, arguments.work)


if __name__ == "__main__":
    main()
