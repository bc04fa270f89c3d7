"""`trackmine evaluate detections`."""

import argparse
import json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detections", metavar="FILE.parquet", help="What `detect` wrote.")
    parser.add_argument(
        "--labels", required=True, help="A folder of KITTI object labels, a COCO .json file, or KITTI or MOT tracks."
    )
    parser.add_argument("--sequence", metavar="NAME", help="The labelled sequence, if the file has several.")
    parser.add_argument(
        "--class",
        dest="classes",
        action="append",
        default=[],
        metavar="LABELLED[=DETECTED]",
        help="Score only this class, which the detector may call otherwise. May be repeated.",
    )
    parser.add_argument(
        "--iou",
        type=float,
        action="append",
        default=[],
        help="Default: 0.7 for KITTI's cars, and otherwise 0.5. Several are averaged.",
    )
    parser.add_argument("--first-frame", type=int, default=0, metavar="N", help="Of a video, counted from 0.")
    parser.add_argument("--last-frame", type=int, metavar="N", help="It is included.")
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON.")


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.evaluate_detections import evaluate_detections
    from trackmine.evaluation.detections import mean_precision

    pairs = (text.partition("=") for text in arguments.classes)
    scores = evaluate_detections(
        arguments.detections,
        arguments.labels,
        sequence=arguments.sequence,
        classes={name.strip(): (called or name).strip() for name, _, called in pairs},
        iou=arguments.iou,
        first_frame=arguments.first_frame,
        last_frame=arguments.last_frame,
    )
    if arguments.json:
        print(
            json.dumps({name: {"ap": s.ap, "interval": s.interval, "objects": s.objects} for name, s in scores.items()})
        )
        return 0
    rows = [*scores.items(), *([("mean", mean_precision(list(scores.values())))] if len(scores) > 1 else [])]
    print(f"{'class':<16} {'objects':>8}  AP (95% interval)")
    for name, score in rows:
        print(f"{name:<16} {score.objects:>8,}  {score}")
    return 0
