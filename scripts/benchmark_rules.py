"""What each of mining's rules is worth: it is turned off, and every set is mined again from cached model outputs.

    python scripts/benchmark_rules.py DATA WORK [--rules RULE...] [--sets SET...]

The first row has every rule on. It fills the cache in WORK, which takes about 40 MB for each second of footage. A rule
earns its place if the mean or the worst quality falls without it, or the load rises.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from cached_models import CachedModels
from novel_sets import novel_sets

import trackmine

DRIVE = "2011_09_26_drive_0005"

# What stands in for each name under `trackmine` to turn a rule off.
RULES = {
    "all on": {},
    "motion": {"mining.shard.find_movers": lambda *_: []},
    "reflections": {"tracking.movers.HEAVIER": np.inf},
    "ghosts": {"tracking.subtraction.GHOST": -1},
    "spots": {"tracking.blobs.SPOT_CONTRAST": np.inf},
    "vehicle": {"mining.shard.find_ego": lambda _: None},
    "passers-by": {"tracking.pacing._passed": lambda found, *_: np.zeros(len(found), bool)},
    "exemplars": {"tracking.exemplars.MIN_EXEMPLAR": np.inf},
    "on known": {"tracking.proposals.MAX_ON_KNOWN": 1},
    "reach": {"tracking.tracker.within_reach": lambda *_: True},
    "tiny margin": {"tracking.proposals.TINY_MARGIN": 0},
    "wholes": {"tracking.proposals.without_parts": lambda _, scores: np.ones(len(scores), bool)},
    "groups": {"tracking.wholes.GROUP_COVER": 1},
    "confirming": {"tracking.tracker.SceneTracker._is_confirmed": lambda *_: True},
    "exits": {"tracking.tracker.extrapolate_exit": lambda track, *_: track},
    "swerve": {"tracking.linking.OFF_COURSE": 0},
    "unlikely places": {"tracking.prompts.MIN_PROMISE": 0},
}


def benchmarks(data):
    """By name: the footage, its settings, and a function from its run to its figures."""

    def novel(own):
        def measure(run):
            trackmine.cluster(run, suggest_names=False)
            return {"recall": own.mined_recall(run), "F1": own.cluster_f1(run)}

        return own.folder / "footage", own.mining, measure

    def labelled(footage, labels, label="car", unknown=None):
        def measure(run):
            scores = trackmine.evaluate_tracks(run, data / labels, label=label)
            others = {"unknown": trackmine.evaluate_tracks(run, data / unknown).unknown_recall} if unknown else {}
            return {"recall": scores.box_recall, "HOTA": scores.hota} | others

        return data / footage, {}, measure

    return {name: novel(own) for name, own in novel_sets(data).items()} | {
        "0005": labelled(
            f"kitti-raw/2011_09_26/{DRIVE}_sync", f"kitti-raw-labels/{DRIVE}.txt", unknown=f"ktc/tracks/{DRIVE}.txt"
        ),
        "0001": labelled("kitti-tracking", "kitti-tracking/training/label_02/0001.txt"),
        "pets": labelled("pets09/S2L1.mp4", "pets09/gt.txt", "person"),
    }


def measure_rule(models, rule, sets, work):
    qualities = []
    for name, (footage, settings, measure) in sets.items():
        with ExitStack() as stack:
            for target, value in RULES[rule].items():
                stack.enter_context(patch(f"trackmine.{target}", value))
            run = models.mine(footage, work / "runs" / name, **settings)
        figures, totals = measure(run), trackmine.status(run).statistics
        qualities.append(figures["recall"])
        figures |= {"load": totals.observations / totals.frames, "model seconds": models.seconds.total()}
        print(f"{rule:<16}{name:<8}" + ", ".join(f"{key} {value:.1f}" for key, value in figures.items()), flush=True)
    print(f"{rule:<16}recall: mean {np.mean(qualities):.1f}, worst {min(qualities):.1f}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=RULES)
    parser.add_argument("--sets", nargs="+", help="Among the five novel sets, 0005, 0001 and pets. Default: all.")
    arguments = parser.parse_args()
    known = benchmarks(arguments.data.resolve())
    with CachedModels(arguments.work / "cache") as cached:
        for each in arguments.rules:
            measure_rule(cached, each, {name: known[name] for name in arguments.sets or known}, arguments.work)
