"""Train the triplet embedding and the similarity network on a COCO-format data set."""

from typing import Any

from trackmine.discovery.triplet_training import TripletSummary, train_triplet_model
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.settings.discovery import TrainEmbeddingSettings


def train_embedding(
    annotations: PathOrUrl, out: PathOrUrl, images: PathOrUrl | None = None, **settings: Any
) -> TripletSummary:
    """Write a model to the new folder `out`. `images` is by default the folder `images` beside the JSON file."""
    chosen, file = TrainEmbeddingSettings.parse(settings), Location.of(annotations)
    folder = file.parent / "images" if images is None else Location.of(images)
    return train_triplet_model(file, folder, Location.of(out), chosen)
