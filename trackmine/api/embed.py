"""Recompute a run's embeddings from its stored crops."""

import logging
import os
from dataclasses import dataclass
from typing import Any

from trackmine.discovery.track_embeddings import embed_tracks
from trackmine.errors import TrackmineError
from trackmine.files import PathOrUrl
from trackmine.inference.engine import Engine
from trackmine.inference.remote import fetch_weights
from trackmine.inference.weights import Weights
from trackmine.models.embedder import load_embedder
from trackmine.schemas.settings.discovery import EmbedSettings
from trackmine.store.embedders import draft_of, stale_files, switch_embedder, table_embedder, write_draft
from trackmine.store.lock import mining_lock
from trackmine.store.run import Run, open_run


@dataclass(frozen=True)
class EmbedSummary:
    embedder: str
    sequences: int
    """How many had their embeddings replaced."""


def embed(run: PathOrUrl | Run, **settings: Any) -> EmbedSummary:
    """Give every track the embedding of `embedder`, or else of the model that the run last had.

    The table changes only when all is computed, and a repeated call keeps the sequences that were finished.
    """
    chosen, opened = EmbedSettings.parse(settings), open_run(run)
    with mining_lock(opened):  # mining would replace the crops, and save a manifest of its own
        return _embed(open_run(opened), chosen)


def _embed(opened: Run, chosen: EmbedSettings) -> EmbedSummary:
    weights = _weights(opened, chosen.embedder) if chosen.embedder else None
    model = weights.version if weights else table_embedder(opened)
    drafts = {name: draft_of(opened, name, model) for name in stale_files(opened, model)}
    if unfinished := [name for name, draft in drafts.items() if not draft.exists()]:
        engine = Engine.choose(chosen, os.cpu_count() or 1)
        embedder = load_embedder(weights or fetch_weights(model.id, model.revision), engine)
        for number, name in enumerate(unfinished, 1):
            logging.getLogger(__name__).info("Embedding sequence %d of %d with %s", number, len(unfinished), model.id)
            write_draft(drafts[name], model, embed_tracks(opened.root / "crops" / name, embedder))
    if drafts or weights:
        switch_embedder(opened, model, drafts)
    return EmbedSummary(model.id, len(drafts))


def _weights(run: Run, embedder: str) -> Weights:
    if embedder != "oracle":
        return fetch_weights(embedder)
    if oracle := run.manifest.models.get("oracle"):
        return fetch_weights(oracle.id, oracle.revision)
    raise TrackmineError(f"{run.root} names no oracle; give a detector's hub id or folder")
