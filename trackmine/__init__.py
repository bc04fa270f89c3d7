"""Mine object tracks from unlabelled video, and discover the kinds of object that no detector knows."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from trackmine.errors import TrackmineError as TrackmineError

if TYPE_CHECKING:
    from trackmine.api.adapt import adapt as adapt
    from trackmine.api.cluster import cluster as cluster
    from trackmine.api.detect import detect as detect
    from trackmine.api.embed import embed as embed
    from trackmine.api.evaluate_clusters import evaluate_clusters as evaluate_clusters
    from trackmine.api.evaluate_detections import evaluate_detections as evaluate_detections
    from trackmine.api.evaluate_tracks import evaluate_tracks as evaluate_tracks
    from trackmine.api.export import export as export
    from trackmine.api.mine import mine as mine
    from trackmine.api.name import carry_names as carry_names
    from trackmine.api.name import name as name
    from trackmine.api.name import undo as undo
    from trackmine.api.query import query as query
    from trackmine.api.report import report as report
    from trackmine.api.review import review as review
    from trackmine.api.run import demo as demo
    from trackmine.api.run import run as run
    from trackmine.api.similar import TrackSearch as TrackSearch
    from trackmine.api.similar import similar as similar
    from trackmine.api.status import status as status
    from trackmine.api.suggest import suggest_names as suggest_names
    from trackmine.api.train import train as train
    from trackmine.api.train_embedding import train_embedding as train_embedding
    from trackmine.store.run import Run as Run
    from trackmine.store.run import open_run as open_run

__version__ = "0.1.0"

# Imported on first use, so that `trackmine --help` answers at once.
_HOMES = {
    "demo": "api.run",
    "run": "api.run",
    "mine": "api.mine",
    "status": "api.status",
    "evaluate_tracks": "api.evaluate_tracks",
    "cluster": "api.cluster",
    "embed": "api.embed",
    "evaluate_clusters": "api.evaluate_clusters",
    "similar": "api.similar",
    "TrackSearch": "api.similar",
    "train_embedding": "api.train_embedding",
    "train": "api.train",
    "adapt": "api.adapt",
    "detect": "api.detect",
    "evaluate_detections": "api.evaluate_detections",
    "query": "api.query",
    "report": "api.report",
    "name": "api.name",
    "undo": "api.name",
    "carry_names": "api.name",
    "suggest_names": "api.suggest",
    "export": "api.export",
    "review": "api.review",
    "Run": "store.run",
    "open_run": "store.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trackmine' has no attribute {name!r}")
    return getattr(import_module(f"trackmine.{_HOMES[name]}"), name)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the subpackage `report` or `export` must not hide the function of the same name."""
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
