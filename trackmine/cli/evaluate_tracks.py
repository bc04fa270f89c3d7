"""`trackmine evaluate tracks`."""

import argparse
import dataclasses
import json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--labels", required=True, metavar="FILE", help="In KITTI's tracking format, or MOT's gt.txt.")
    parser.add_argument("--sequence", metavar="NAME", help="The labelled sequence, if the run has several.")
    parser.add_argument("--class", dest="label", metavar="NAME", help="For HOTA. Default: car, or person for MOT.")
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON.")


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.evaluate_tracks import evaluate_tracks

    scores = evaluate_tracks(arguments.run, arguments.labels, arguments.sequence, arguments.label)
    print(json.dumps(dataclasses.asdict(scores)) if arguments.json else scores)
    return 0
