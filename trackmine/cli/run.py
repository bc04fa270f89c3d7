"""`trackmine run`."""

import argparse
import shlex
import time

from trackmine.cli import mine

configure = mine.configure


def execute(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    from trackmine.api.run import run
    from trackmine.cli.console import mining_progress

    with mining_progress() as progress:
        outcome = run(arguments.inputs, arguments.out, progress=progress, **mine.mining_options(arguments))
    clusters = outcome.clusters
    found = f"The unknown ones form {clusters.clusters:,} clusters, with {clusters.rare_finds:,} rare finds."
    more = [found if clusters.clusters > 1 else clusters.note, f"Gallery: {outcome.report}"]
    return mine.summarise(
        outcome.mined, time.monotonic() - started, more, f"trackmine review {shlex.quote(arguments.out)}"
    )
