"""The commands `cluster`, `similar` and `train-embedding`."""

import argparse
import sys

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.discovery import ClusterSettings, TrainEmbeddingSettings


def configure_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN|FILE.parquet", help="A run, or a table with track_id and embedding.")
    parser.add_argument("--out", metavar="FILE", help="Where the clusters of a table go, as Parquet.")
    add_settings(parser, ClusterSettings)


def execute_cluster(arguments: argparse.Namespace) -> int:
    from trackmine.api.cluster import cluster

    print(cluster(arguments.source, arguments.out, **given_settings(arguments)))
    return 0


def configure_similar(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("query", metavar="TRACK_ID|IMAGE", help="A track, or a close crop of one object.")
    parser.add_argument("--count", type=int, default=10, metavar="N", help="How many tracks to list. Default: 10.")


def execute_similar(arguments: argparse.Namespace) -> int:
    from trackmine.api.similar import similar
    from trackmine.store.query_output import write_csv, write_table

    matches = similar(arguments.run, arguments.query, arguments.count)
    (write_table if sys.stdout.isatty() else write_csv)(matches.to_reader(), sys.stdout)
    return 0


def configure_train_embedding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("annotations", metavar="INSTANCES.json", help="Labelled boxes, in COCO's format.")
    parser.add_argument("--images", metavar="DIR", help="Its images. Default: the folder `images` beside the file.")
    parser.add_argument("--out", required=True, metavar="MODEL", help="A new folder.")
    add_settings(parser, TrainEmbeddingSettings)


def execute_train_embedding(arguments: argparse.Namespace) -> int:
    from trackmine.api.train_embedding import train_embedding

    trained = train_embedding(arguments.annotations, arguments.out, arguments.images, **given_settings(arguments))
    print(f"Trained {arguments.out} on {trained.boxes:,} boxes of {trained.classes:,} classes.")
    return 0
