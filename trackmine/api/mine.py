"""From video to tracks: `mine`, and `run`, which goes on to cluster, report and train."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.pipeline.driver import Driver, Mined
from trackmine.pipeline.progress import Progress
from trackmine.schemas.settings.execution import EngineSettings, ExecutionSettings
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.sources.demo import demo_clip
from trackmine.store.clusters import saved_settings
from trackmine.store.embedders import TABLE_ROLE, stale_files
from trackmine.store.names import carry_names
from trackmine.store.run import Run

if TYPE_CHECKING:
    from trackmine.api.cluster import ClusterSummary
    from trackmine.training.model_folder import Trained


Inputs = PathOrUrl | Sequence[PathOrUrl]


def mine(
    inputs: Inputs,
    out: PathOrUrl,
    *,
    beam_options: Sequence[str] = (),
    progress: Progress | None = None,
    **settings: Any,
) -> Mined:
    """Mine recordings into a run, or carry on with one.

    A bad file does not raise: the rest is mined, and the result's `problems` names it.
    """
    execution = {name: settings.pop(name) for name in ExecutionSettings.model_fields if name in settings}
    given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in settings.items()}
    paths = [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    driver = Driver(paths, Run(Location.of(out)), given, ExecutionSettings.parse(execution), beam_options)
    mined = driver.drive(progress or (lambda done, total: None))
    # Tracks get new ids when a sampled sequence is finished or a frame is mended, and their names follow them.
    carry_names(mined.run, mined.run)
    if (chosen := mined.run.manifest.models.get(TABLE_ROLE)) and stale_files(mined.run, chosen):
        from trackmine.api.embed import embed

        embed(mined.run, **{name: execution[name] for name in execution.keys() & {"device", "precision"}})
    return mined


@dataclass(frozen=True)
class Outcome:
    mined: Mined
    clusters: "ClusterSummary"
    report: Location
    trained: "Trained | None" = None


def run(
    inputs: Inputs,
    out: PathOrUrl,
    *,
    train: bool = False,
    model: PathOrUrl | None = None,
    beam_options: Sequence[str] = (),
    progress: Progress | None = None,
    training_progress: Callable[[str, float, int], None] | None = None,
    **settings: Any,
) -> Outcome:
    """The settings are those of `mine` and `train`. Clustering keeps the ones that the run was last clustered with.

    With `train`, the known classes, the names and the best few clusters go into `model`, by default RUN/model.
    """
    own = TrainingSettings.model_fields.keys() - EngineSettings.model_fields.keys()
    training = {name: value for name, value in settings.items() if name in TrainingSettings.model_fields}
    _check_training(train, training, [*sorted(own & settings.keys()), *(["model"] if model else [])])
    mining = {name: value for name, value in settings.items() if name not in own}
    mined = mine(inputs, out, beam_options=beam_options, progress=progress, **mining)
    # Imported late, so that a mistake in the command is answered at once.
    from trackmine.api.cluster import cluster
    from trackmine.api.gallery import report

    clusters, page = cluster(mined.run, None, **saved_settings(mined.run)), report(mined.run)
    if not train:
        return Outcome(mined, clusters, page)
    from trackmine.api import train as launching

    folder = model or (mined.run.root / "model").uri
    trained = launching.train(mined.run, folder, clusters="best", progress=training_progress, **training)
    return Outcome(mined, clusters, page, trained)


def demo(out: PathOrUrl = "runs/demo", **options: Any) -> Outcome:
    """`run` on a street clip that comes with the installation."""
    return run(demo_clip(), out, **options)


def _check_training(train: bool, settings: Mapping[str, Any], given: list[str]) -> None:
    """Before hours of mining, not after."""
    if train:
        from trackmine.api.train import parse_settings

        parse_settings(settings)
    elif given:
        raise TrackmineError(f"--{given[0].replace('_', '-')} is a setting of training; add --train")
