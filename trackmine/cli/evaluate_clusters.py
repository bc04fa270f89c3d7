"""`trackmine evaluate clusters`."""

import argparse

_SHOWN = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clusterings", nargs="+", metavar="RUN|FILE.parquet", help="Clustered runs, or files that `cluster` wrote."
    )
    parser.add_argument(
        "--labels", metavar="FILE.csv", help="With the columns track_id and label. Default: the first run's own names."
    )
    parser.add_argument("--out", metavar="FIGURE.png", help="Draw AMI against outlier fraction: .png, .svg or .pdf.")


def execute(arguments: argparse.Namespace) -> int:
    from trackmine.api.evaluate_clusters import evaluate_clusters

    for name, curves in evaluate_clusters(arguments.clusterings, arguments.labels, arguments.out).items():
        print(f"{name}: AMI by the share of outliers dropped")
        print(f"{'':8} {'tracks':>8} {'classes':>8}", *(f"{fraction:6.0%}" for fraction in _SHOWN))
        for title, curve in curves.items():
            cells = ("-" if (ami := curve.at(fraction)) is None else f"{ami:.3f}" for fraction in _SHOWN)
            print(f"{title:8} {curve.tracks:8} {curve.classes:8}", *(f"{cell:>6}" for cell in cells))
    return 0
