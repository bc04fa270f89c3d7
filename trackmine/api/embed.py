"""Recompute a run's embeddings from its stored crops."""

from collections.abc import Sequence
from typing import Any

from trackmine.files import PathOrUrl
from trackmine.pipeline.discovery_driver import EmbedSummary, embed_run
from trackmine.pipeline.dispatch import Dispatcher, Progress
from trackmine.schemas.settings.execution import EmbedSettings
from trackmine.store.run import Run, open_run


def embed(
    run: PathOrUrl | Run, *, beam_options: Sequence[str] = (), progress: Progress | None = None, **settings: Any
) -> EmbedSummary:
    """Give every track the embedding of `embedder`, or else of the model that the run last had.

    The table changes only when all is computed, and a repeated call keeps the parts that were finished.
    """
    chosen, opened = EmbedSettings.parse(settings), open_run(run)
    dispatcher = Dispatcher(opened, beam_options, chosen)
    return embed_run(opened, chosen.embedder, dispatcher, progress or (lambda done, total: None))
