"""Model folders on object storage."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.inference.conversion import cache_folder
from trackmine.inference.weights import Weights, find_weights
from trackmine.schemas.manifest import ModelVersion

_SUFFIXES = (".json", ".safetensors")


def fetch_weights(model: str, revision: str | None = None) -> Weights:
    """As `find_weights`, and also from a URL, whose folder is copied into this machine's cache once."""
    if "://" not in model:
        return find_weights(model, revision)
    source = Location.of(model)
    found = find_weights(str(_mirror(source)))
    if revision and found.version.revision != revision:
        raise TrackmineError(f"the model {model} has changed since this run began; mine into a new --out")
    return Weights(ModelVersion(id=source.uri, revision=found.version.revision), found.folder)


def shared_copy(model: ModelVersion, shelf: Location) -> ModelVersion:
    """The same model, where other machines can fetch it. Only a folder on this machine has to be copied."""
    if not Path(model.id).is_absolute():
        return model
    folder, copy = find_weights(model.id, model.revision).folder, shelf / model.revision
    for name in _model_files(Location.of(folder)):
        if not (copy / name).exists():
            with (copy / name).staged() as path:
                Location.of(folder / name).download(path)
    return ModelVersion(id=copy.uri, revision=model.revision)


def _mirror(source: Location) -> Path:
    names = _model_files(source)
    if not any(name.endswith(".safetensors") for name in names):
        raise TrackmineError(f"cannot load the model {source}: it has no .safetensors file")
    versions = [(name, source.filesystem.ukey((source / name).path)) for name in names]
    mirror = cache_folder() / "models" / hashlib.sha1(repr((source.uri, versions)).encode()).hexdigest()
    if not mirror.exists():
        mirror.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=mirror.parent) as scratch:
            (draft := Path(scratch, "model")).mkdir()
            for name in names:
                (source / name).download(draft / name)
            with suppress(OSError):  # another worker of this machine was quicker
                draft.rename(mirror)
    return mirror


def _model_files(folder: Location) -> list[str]:
    return [name for name in folder.names() if name.endswith(_SUFFIXES)]
