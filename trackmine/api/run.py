"""The main job: mine, cluster, report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trackmine.api.mine import Inputs, mine
from trackmine.files import Location, PathOrUrl
from trackmine.pipeline.driver import Mined
from trackmine.pipeline.progress import Progress
from trackmine.sources.demo import demo_clip
from trackmine.store.clusters import saved_settings

if TYPE_CHECKING:
    from trackmine.api.cluster import ClusterSummary


@dataclass(frozen=True)
class Outcome:
    mined: Mined
    clusters: "ClusterSummary"
    report: Location


def run(
    inputs: Inputs,
    out: PathOrUrl,
    *,
    beam_options: Sequence[str] = (),
    progress: Progress | None = None,
    **settings: Any,
) -> Outcome:
    """The settings are those of `mine`. Clustering keeps the ones that the run was last clustered with."""
    mined = mine(inputs, out, beam_options=beam_options, progress=progress, **settings)
    # Imported late, so that a mistake in the command is answered at once.
    from trackmine.api.cluster import cluster
    from trackmine.api.report import report

    return Outcome(mined, cluster(mined.run, None, **saved_settings(mined.run)), report(mined.run))


def demo(out: PathOrUrl = "runs/demo", **options: Any) -> Outcome:
    """`run` on a street clip that comes with the installation."""
    return run(demo_clip(), out, **options)
