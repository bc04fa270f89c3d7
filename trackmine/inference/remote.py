"""Shipping the models of this machine to a cluster's workers."""

from pathlib import Path

from trackmine.files import Location
from trackmine.inference.downloads import BACKBONE, model_files
from trackmine.inference.weights import Weights, fetch_version, fetch_weights
from trackmine.schemas.manifest import ModelVersion

_DESCRIPTIONS = ("config.json", "camera.json")  # where `train-embedding` and `adapt` name a backbone


def shared_copy(model: ModelVersion, shelf: Location) -> ModelVersion:
    """Give the same model where other machines can fetch it. It is copied if it, or its backbone, is a folder here."""
    weights = fetch_version(model) if _is_folder(model) or "://" in model.id else None
    backbone = _local_backbone(weights) if weights else None
    if not (weights and (backbone or _is_folder(model))):
        return model
    copy = shelf / model.revision
    if backbone:
        _upload(backbone, copy / BACKBONE)
    _upload(weights, copy)
    return model.model_copy(update={"id": copy.uri})


def fetch_backbone(backbone: ModelVersion, model_folder: Path) -> Weights:
    """Get the network that a trained model was built on: the copy that was shipped with it, or else the original."""
    shipped = model_folder / BACKBONE
    place = str(shipped) if any(shipped.glob("*.safetensors")) else backbone.id
    return Weights(backbone, fetch_weights(place, backbone.revision).folder)


def _is_folder(model: ModelVersion) -> bool:
    return Path(model.id).is_absolute()


def _local_backbone(weights: Weights) -> Weights | None:
    for name in _DESCRIPTIONS:
        named = weights.read_json(name).get("backbone") if (weights.folder / name).exists() else None
        if isinstance(named, dict) and _is_folder(backbone := ModelVersion.model_validate(named)):
            return fetch_backbone(backbone, weights.folder)
    return None


def _upload(weights: Weights, target: Location) -> None:
    for name in model_files(Location.of(weights.folder)):
        if not (target / name).exists():
            with (target / name).staged() as path:
                Location.of(weights.folder / name).download(path)
