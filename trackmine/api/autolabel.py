"""`trackmine.autolabel`."""

from collections.abc import Sequence
from typing import Any

from trackmine.files import PathOrUrl
from trackmine.pipeline.autolabel_driver import AutolabelDriver, Autolabelled, StageProgress
from trackmine.schemas.settings.export import AutolabelSettings
from trackmine.store.run import Run, open_run


def autolabel(
    run: PathOrUrl | Run,
    model: PathOrUrl | None = None,
    *,
    beam_options: Sequence[str] = (),
    progress: StageProgress | None = None,
    **settings: Any,
) -> Autolabelled:
    """Find the named classes, or `model`'s classes, in all of a run's footage, and add them as tracks.

    A recording that cannot be read does not raise: the rest is done, and the result's `problems` names it.
    """
    chosen = AutolabelSettings.parse(settings)
    return AutolabelDriver(open_run(run), chosen, beam_options, progress or (lambda *_: None)).label(model)
