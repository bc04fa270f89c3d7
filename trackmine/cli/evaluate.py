"""`trackmine evaluate`: one subcommand for each thing that can be scored."""

import argparse

from trackmine.cli import evaluate_clusters, evaluate_detections, evaluate_tracks

_SUBJECTS = {
    "tracks": (evaluate_tracks, "HOTA, recall, load and tracking errors, against KITTI or MOT labels"),
    "clusters": (evaluate_clusters, "AMI against the share of outliers dropped"),
    "detections": (evaluate_detections, "AP with intervals, against KITTI, MOT or COCO labels"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    subjects = parser.add_subparsers(dest="subject", required=True)
    for name, (module, summary) in _SUBJECTS.items():
        module.configure(subjects.add_parser(name, help=summary, description=summary, allow_abbrev=False))


def execute(arguments: argparse.Namespace) -> int:
    return _SUBJECTS[arguments.subject][0].execute(arguments)
