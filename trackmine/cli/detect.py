"""`trackmine detect`."""

import argparse
from functools import partial

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.detection import DetectionSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="A folder that `train` or `adapt` wrote, a hub id, or `oracle`.")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="Videos, image folders, KITTI, RobotCar, or globs.")
    parser.add_argument("--out", required=True, metavar="FILE.parquet")
    parser.add_argument("--video", metavar="FILE.mp4", help="Also write a video with the boxes drawn.")
    add_settings(parser, DetectionSettings)


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.detect import detect
    from trackmine.cli.stages import stage_progress

    settings, progress = given_settings(arguments), partial(stage_progress(), "Detecting in frames")
    done = detect(
        arguments.model, arguments.inputs, arguments.out, video=arguments.video, progress=progress, **settings
    )
    print(f"Wrote {done.boxes:,} boxes from {done.frames:,} frames to {done.out}")
    for problem in done.problems:
        print(f"  left out: {problem.uri}: {problem.cause}")
    return 1 if done.problems else 0
