"""The commands `cluster`, `search`, `similar` and `train-embedding`."""

import argparse
import sys
from typing import TYPE_CHECKING

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.discovery import (
    DEFAULT_MATCHES,
    ClusterSettings,
    SearchSettings,
    TrainEmbeddingSettings,
)

if TYPE_CHECKING:
    import pyarrow as pa


def configure_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN|FILE.parquet", help="A run, or a table with track_id and embedding.")
    parser.add_argument("--out", metavar="FILE", help="Where the clusters of a table go, as Parquet.")
    add_settings(parser, ClusterSettings)


def execute_cluster(arguments: argparse.Namespace) -> int:
    from trackmine.api.cluster import cluster
    from trackmine.cli.console import ProgressDisplay

    with ProgressDisplay() as show:
        summary = cluster(arguments.source, arguments.out, progress=show, **given_settings(arguments))
    print(summary)
    return 0


def configure_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("text", metavar="TEXT", help='What to look for, such as "traffic cone".')
    _add_count(parser)
    add_settings(parser, SearchSettings)
    parser.epilog = "To name the results, pipe them into: trackmine name RUN NAME --csv -"


def execute_search(arguments: argparse.Namespace) -> int:
    from trackmine.api.search import search
    from trackmine.cli.console import ProgressDisplay

    with ProgressDisplay() as show:
        matches = search(arguments.run, arguments.text, arguments.count, progress=show, **given_settings(arguments))
    return _print_matches(matches)


def configure_similar(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("query", metavar="TRACK_ID|IMAGE", help="A track, or a close crop of one object.")
    _add_count(parser)


def execute_similar(arguments: argparse.Namespace) -> int:
    from trackmine.api.search import similar

    return _print_matches(similar(arguments.run, arguments.query, arguments.count))


def _add_count(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--count", type=int, default=DEFAULT_MATCHES, metavar="N", help="How many tracks to list. Default: %(default)s."
    )


def _print_matches(matches: "pa.Table") -> int:
    from trackmine.store.query_output import write_csv, write_table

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
