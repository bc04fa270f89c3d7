"""From video to embedded tracks."""

import os
from collections.abc import Sequence
from typing import Any

from trackmine.files import Location, PathOrUrl
from trackmine.pipeline.driver import Driver, Mined
from trackmine.pipeline.progress import Progress
from trackmine.schemas.settings.execution import ExecutionSettings
from trackmine.store.embedders import TABLE_ROLE, stale_files
from trackmine.store.names import carry_names
from trackmine.store.run import Run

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
