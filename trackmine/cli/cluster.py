"""`trackmine cluster`."""

import argparse

from trackmine.cli.options import add_settings, given_settings
from trackmine.schemas.settings.discovery import ClusterSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN|FILE.parquet", help="A run, or a table with track_id and embedding.")
    parser.add_argument("--out", metavar="FILE", help="Where the clusters of a table go, as Parquet.")
    add_settings(parser, ClusterSettings)


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.cluster import cluster

    print(cluster(arguments.source, arguments.out, **given_settings(arguments)))
    return 0
