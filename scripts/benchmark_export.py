"""Export recall and precision on the labelled sets. docs/benchmarks/autolabel.md defines both.

python scripts/benchmark_export.py DATA RUNS
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from novel_sets import NAMED_TRACKS, NO_BOXES, match, novel_sets

import trackmine


def export_figures(novel, run, **settings):
    """Export a run whose tracks are named, and give the recall and precision in per cent, and the frames scored."""
    with tempfile.TemporaryDirectory() as out:
        trackmine.export(run, out, format="coco", split="none", category=novel.label, images=False, **settings)
        coco = json.loads(Path(out, "annotations/instances_train.json").read_text(encoding="utf-8"))
    boxes = defaultdict(list)
    for entry in sorted(coco["annotations"], key=lambda entry: -entry["track_score"]):
        x, y, width, height = entry["bbox"]
        boxes[entry["image_id"]] += [] if entry["iscrowd"] else [(x, y, x + width, y + height)]
    scored = [
        match(np.array(boxes[image["id"]] or NO_BOXES), truth)
        for image in coco["images"]
        if (truth := novel.footage.get((image["sequence"], image["frame"]))) is not None
    ]
    verdicts, objects = np.concatenate([own for own, _ in scored]), sum(count for _, count in scored)
    right = (verdicts == 1).sum()
    return 100 * right / objects, 100 * right / max((verdicts >= 0).sum(), 1), len(scored)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, help="A folder for the runs. Those that are there are resumed.")
    arguments = parser.parse_args()
    print("| set | labels | recall | precision | labelled frames |\n|---|---|---|---|---|")
    for name, novel in novel_sets(arguments.data).items():
        run = trackmine.mine(novel.folder / "footage", arguments.runs / name, **novel.mining).run
        rows = {}
        if not len(run.table("names")):
            trackmine.name(run, novel.label, tracks=novel.tracks_on_the_class(run)[:NAMED_TRACKS])
            rows["the named tracks alone"] = {"complete": False}
        rows |= {"complete": {}, "complete, `--no-thin`": {"thin": False}, "complete, `--min-size 0`": {"min_size": 0}}
        for labels, settings in rows.items():
            recall, precision, frames = export_figures(novel, run, **settings)
            print(f"| {name} | {labels} | {recall:.1f} | {precision:.1f} | {frames} |", flush=True)


if __name__ == "__main__":
    main()
