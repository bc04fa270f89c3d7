"""Finding a model's files, in a folder or on the Hugging Face hub."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trackmine.errors import TrackmineError
from trackmine.schemas.manifest import ModelVersion

_FILES = ["*.json", "*.safetensors"]  # never a pickle

# The commits with which the documented figures were measured.
TESTED_REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}


@dataclass(frozen=True)
class Weights:
    """A model's files on this machine."""

    version: ModelVersion
    folder: Path

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            return json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError) as error:
            raise TrackmineError(f"cannot load the model {self.version.id}: {name}: {error}") from None

    def load(self, model_class: Any) -> Any:
        """Load with a `transformers` class, refusing a checkpoint that would leave weights at random."""
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        try:
            model, report = model_class.from_pretrained(self.folder, use_safetensors=True, output_loading_info=True)
        except Exception as error:  # each model family fails in its own way
            reason = str(error).strip().partition("\n")[0]
            raise TrackmineError(f"cannot load the model {self.version.id}: {reason}") from error
        if missing := sorted(report["missing_keys"]):
            raise TrackmineError(f"cannot load the model {self.version.id}: its weights lack {missing[0]}")
        return model.float().eval().requires_grad_(False)


def find_weights(model: str, revision: str | None = None) -> Weights:
    """The files of a folder or a hub id. The hub is asked only for what is not on disk."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        folder = _snapshot(model, revision or TESTED_REVISIONS.get(model))
        found = Weights(ModelVersion(id=model, revision=folder.name), folder)
    else:
        found = Weights(ModelVersion(id=str(folder.resolve()), revision=_digest(folder)), folder)
    if not _has_weights(folder):
        raise TrackmineError(f"cannot load the model {model}: it has no .safetensors file")
    if revision and found.version.revision != revision:
        raise TrackmineError(f"the model {model} has changed since this run began; mine into a new --out")
    return found


def _has_weights(folder: Path) -> bool:
    return any(folder.glob("*.safetensors"))


def _digest(folder: Path) -> str:
    digest = hashlib.sha1()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha1").digest())
    return digest.hexdigest()


def _snapshot(model: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        needed = ("config.json", "model.safetensors")
        cached = [try_to_load_from_cache(model, name, revision=revision) for name in needed]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        logging.getLogger(__name__).info("Downloading %s", model)
        return Path(snapshot_download(model, revision=revision, allow_patterns=_FILES))
    except Exception as error:  # the client raises its own errors, and those of its HTTP library
        reason = str(error).strip().partition("\n")[0]
        raise TrackmineError(
            f"cannot load the model {model}: it is not a folder, and the Hugging Face hub did not give it ({reason})"
        ) from error
