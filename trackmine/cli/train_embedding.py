"""`trackmine train-embedding`."""

import argparse

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.discovery import TrainEmbeddingSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("annotations", metavar="INSTANCES.json", help="Labelled boxes, in COCO's format.")
    parser.add_argument("--images", metavar="DIR", help="Its images. Default: the folder `images` beside the file.")
    parser.add_argument("--out", required=True, metavar="MODEL", help="A new folder.")
    add_settings(parser, TrainEmbeddingSettings)


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.train_embedding import train_embedding

    trained = train_embedding(arguments.annotations, arguments.out, arguments.images, **given_settings(arguments))
    print(f"Trained {arguments.out} on {trained.boxes:,} boxes of {trained.classes:,} classes.")
    return 0
