"""Which detector a MODEL argument stands for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.jobs.rcnn_files import DESCRIPTION_FILE
from trackmine.models.detector import Detector, DetrDetector
from trackmine.models.engine import Engine
from trackmine.models.rcnn import RcnnDetector
from trackmine.models.weights import find_weights
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.self_learning.model_folder import ModelFolder


def load_detector(model: str, engine: Engine, enlarge: float = 1.0) -> Detector:
    """`oracle`, a local model folder or a hub id. Each kind of folder is known by a file of its own."""
    if model == "oracle":
        model = MiningSettings().oracle
    elif not Path(model).expanduser().is_dir() and (model.count("/") != 1 or Path(model).parent.is_dir()):
        raise TrackmineError(f"{model} is not a model folder; give one that `train` or `adapt` wrote, or `oracle`")
    if (adapted := ModelFolder(Location.of(model))).holds_model:
        return adapted.detector(engine)
    if Path(model, DESCRIPTION_FILE).expanduser().is_file():
        return RcnnDetector(find_weights(model), engine, enlarge)
    return DetrDetector(find_weights(model), engine, enlarge)


@contextmanager
def local_model(model: PathOrUrl) -> Iterator[str]:
    """The argument as it is, or a copy on this machine of a model folder on object storage."""
    if "://" not in os.fspath(model):
        yield os.fspath(model)
        return
    folder = Location.of(model)
    if not (names := [name for name in folder.names() if name.endswith((".json", ".safetensors"))]):
        raise TrackmineError(f"{folder} holds no model")
    with TemporaryDirectory() as copy:
        for name in names:
            folder.filesystem.get_file((folder / name).path, str(Path(copy, name)))
        yield copy
