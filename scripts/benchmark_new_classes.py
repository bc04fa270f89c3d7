"""A detector for a class that COCO lacks, from the twenty best tracks of it.

    python scripts/benchmark_new_classes.py DATA WORK [ROW...]

DATA is the folder of public data. WORK keeps the runs and models, so a repeat does only what is left.
"""

import argparse
import resource
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from novel_sets import EDGES, NAMED_TRACKS, average_precision, novel_sets

import trackmine
from trackmine.files import Location
from trackmine.training.dataset import RunFrames, TrainingSet, add_run
from trackmine.training.launch import parse_settings, train_parts
from trackmine.training.parts import plan_parts

ROWS = ("mined", "compact", "true-labels", "verdicts", "training-free", "faster-rcnn", "speed")
TRUE_FRAMES = 96  # as many as `train` takes
POOR_STEPS = (3, 10, 30)
NEAREST = 3


class Benchmark:
    def __init__(self, novel, work, seeds):
        self.novel, self.work, self.seeds = novel, work, seeds
        if not (work / "run").exists():
            mined = trackmine.mine(novel.folder / "footage", work / "run", **novel.mining).run
            trackmine.cluster(mined)
            trackmine.name(mined, novel.label, tracks=novel.tracks_on_the_class(mined)[:NAMED_TRACKS])
        self.run = trackmine.open_run(work / "run")

    def mined(self):
        [counts] = self.run.query(
            "SELECT count(*) / (SELECT count(*) FROM frames) AS load FROM observations"
        ).to_pylist()
        recall, f1 = self.novel.mined_recall(self.run), self.novel.cluster_f1(self.run)
        return f"recall {recall:.1f}, load {counts['load']:.1f}, cluster F1 {f1:.1f}"

    def compact(self):
        return _spread([self.report(self.train(f"seed-{seed}", seed=seed)) for seed in self.seeds])

    def true_labels(self):
        return _spread([self.report(self.train_on_true_labels(seed)) for seed in self.seeds])

    def verdicts(self):
        """Models that are trained too briefly, to set what `train` says of them beside their AP."""
        return ", ".join(f"{self.report(self.train(f'steps-{steps}', steps=steps)):.1f}" for steps in POOR_STEPS)

    def faster_rcnn(self):
        return f"{self.report(self.train('faster-rcnn', detector='faster-rcnn', weights='resnet18', batch=1)):.1f}"

    def training_free(self):
        """The boxes that mining proposes in each test image, scored by their likeness to the named tracks."""
        test = trackmine.mine(
            self.novel.folder / "test", self.work / "test-run", fps=5, proposal_seconds=0.05, oracle_pixels=16_384
        ).run
        named = _vectors(self.run.query("FROM embeddings JOIN categories USING (track_id) WHERE source = 'user'"))
        rows = test.query("FROM observations JOIN embeddings USING (track_id)")
        scores = np.sort(_vectors(rows) @ named.T, axis=1)[:, -NEAREST:].mean(1)
        boxes, frames = np.column_stack([rows[edge] for edge in EDGES]), rows["frame"].to_numpy()
        found = (
            (boxes[frames == i], scores[frames == i], truth) for i, (_, truth) in enumerate(self.novel.test_images())
        )
        return f"{average_precision(found):.1f}"

    def speed(self):
        images, seconds = [image for image, _ in self.novel.test_images()][:16], []
        for model in (self.train("seed-0", seed=0).model.path, "oracle"):
            detector = trackmine.load_detector(model)
            detector(images[0])
            started = time.process_time()
            for image in images:
                detector(image)
            seconds.append((time.process_time() - started) / len(images))
        return (
            f"{seconds[0]:.3f} core-seconds a frame, the oracle {seconds[1]:.3f}: {seconds[1] / seconds[0]:.1f} times"
        )

    def train(self, name, **settings):
        before, started = _core_seconds(), time.monotonic()
        trained = trackmine.train(self.run, self.work / name, **{"detector": "compact"} | settings)
        print(f"    {name}: {_core_seconds() - before:.0f} core-seconds, {time.monotonic() - started:.0f} s")
        return trained

    def train_on_true_labels(self, seed):
        settings = parse_settings({"detector": "compact", "seed": seed, "likeness": False})
        [part], label = plan_parts([self.run], (), settings), self.novel.label
        frames = [
            row
            for row in self.run.query("FROM frames ORDER BY 1, 2").to_pylist()
            if (row["sequence"], row["frame"]) in self.novel.footage
        ]
        frames = [
            row | dict.fromkeys(("detections", "ground", "overhead", "neighbour"))
            for row in frames[:: -(-len(frames) // TRUE_FRAMES)]
        ]
        facts = {"class": label, "positive": True, "negative": [], "measured": True, "from_oracle": True}
        boxes = [
            row | facts | dict(zip(EDGES, box, strict=True)) | {"track_id": f"{row['frame']} {index}"}
            for row in frames
            for index, box in enumerate(self.novel.footage[row["sequence"], row["frame"]].tolist())
        ]
        dataset, recordings = (
            TrainingSet(part.dataset.input_size),
            {each.name: each for each in self.run.manifest.sequences},
        )
        add_run(dataset, RunFrames(recordings, frames, boxes, {}), [label], settings.held_out, neighbours=True)
        dataset.examples = [replace(example, complete=(label,)) for example in dataset.examples]
        part = replace(part, dataset=dataset, spec=replace(part.spec, key=f"true-labels-{part.spec.key}"))
        return train_parts([part], [self.run], Location.of(self.work / f"true-labels-{seed}"), settings)

    def report(self, trained):
        """Print a model's AP on the test images, as they are and mirrored, beside its own verdict."""
        detector = trackmine.load_detector(trained.model.path, classes=self.novel.label, min_score=0.01)
        plain, mirrored = (
            average_precision(
                (found.boxes, found.scores, truth)
                for image, truth in self.novel.test_images(flip)
                for found in [detector(image)]
            )
            for flip in (False, True)
        )
        [result] = (each for each in trained.results if each.name == self.novel.label)
        print(
            f"    AP {plain:.1f}, mirrored {mirrored:.1f}; usable: {result.usable}, by {result.validation}", flush=True
        )
        return plain


def _vectors(rows):
    return np.array(rows["embedding"].to_pylist())


def _spread(scores):
    return f"{np.mean(scores):.1f} ({min(scores):.1f} to {max(scores):.1f})"


def _core_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="ROW", help=f"Of {', '.join(ROWS)}.")
    parser.add_argument("--sets", nargs="+", default=["cones", "fish"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    if strangers := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(strangers)}")
    for name in arguments.sets:
        benchmark = Benchmark(
            novel_sets(arguments.data.resolve())[name], arguments.work.resolve() / name, arguments.seeds
        )
        for row in arguments.rows:
            print(f"{name}, {row}: {getattr(benchmark, row.replace('-', '_'))()}", flush=True)
