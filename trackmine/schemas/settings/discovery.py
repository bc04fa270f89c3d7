"""How tracks are clustered, named and searched, and how the networks that compare them are trained."""

import os
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from trackmine.schemas.settings.base import Flag
from trackmine.schemas.settings.execution import EngineSettings

DEFAULT_MATCHES = 10

_READ_ONLY_BY = {
    "min_cluster_size": ("hdbscan",),
    "merge_affinity": ("hdbscan",),
    "refine": ("hdbscan",),
    "clusters": ("kmeans", "clusternet"),
    "similarity": ("clusternet",),
}


class TextModelSettings(EngineSettings):
    text_model: str = Field("google/siglip2-base-patch16-224", min_length=1)
    """The SigLIP model that compares crops with words: a hub id or a folder."""


class SearchSettings(TextModelSettings):
    index_size: int = Field(500, ge=10, le=20_000)
    """How many tracks the text model sees when a run is indexed. The matches of the others are estimated from them."""
    rerank: int = Field(10, ge=0, le=10_000)
    """How many of the best estimates the text model checks in each search."""


class NamingSettings(TextModelSettings):
    suggest_names: Annotated[bool, Flag(common=True)] = True
    """Suggest a name for each cluster, and tell which are background. The first use downloads 1.5 GB."""
    vocabulary: Annotated[str | None, Flag("FILE", common=True)] = Field(None, min_length=1)
    """Suggest names from this text file, which has one a line, in place of about 2,000 common nouns."""

    @field_validator("vocabulary", mode="before")
    @classmethod
    def _take_a_path(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @model_validator(mode="after")
    def _vocabulary_is_used(self) -> Self:
        if self.vocabulary and not self.suggest_names:
            raise ValueError("a vocabulary is for suggesting names, and suggest_names is off")
        return self


class ClusterSettings(NamingSettings):
    method: Literal["hdbscan", "kmeans", "clusternet"] = "hdbscan"
    """How to cluster."""
    min_cluster_size: Annotated[int | None, Flag(common=True)] = Field(None, ge=2, le=1_000_000)
    """HDBSCAN: the fewest tracks that make a cluster. By default it grows with the number of tracks, from 4 to 75."""
    merge_affinity: Annotated[float | None, Flag("FRACTION", common=True)] = Field(None, gt=0, le=1)
    """HDBSCAN: join two clusters that share this much of their links to neighbours. Higher gives finer clusters.
    By default it falls with the number of tracks, from 0.14 to 0.05."""
    refine: bool = True
    """HDBSCAN: denoise the embeddings first, and join touching clusters afterwards. Without it, plain HDBSCAN."""
    clusters: int = Field(50, ge=1, le=2000)
    """KMeans: how many clusters. ClusterNet: how many outputs, of which it may leave some unused."""
    similarity: Annotated[str | None, Flag("MODEL")] = None
    """ClusterNet: a model from train-embedding, whose similarity network says which tracks are alike. Without one,
    tracks with close embeddings are alike."""
    sample_size: int = Field(20_000, ge=100, le=50_000)
    """How many tracks are clustered at once. The others are assigned in batches, and searched for small groups."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Decides the sample, and where KMeans and ClusterNet start."""

    @model_validator(mode="after")
    def _suits_the_method(self) -> Self:
        for name, methods in _READ_ONLY_BY.items():
            if self.method not in methods and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} is a setting of {' and '.join(methods)}, and the method is {self.method}")
        return self


class TrainEmbeddingSettings(EngineSettings):
    backbone: Annotated[str, Flag(common=True)] = Field("facebook/dinov2-small", min_length=1)
    """The frozen network whose output the triplet and similarity networks are trained on: a hub id or a folder."""
    steps: Annotated[int, Flag(common=True)] = Field(600, ge=1, le=10_000_000)
    """Batches that each network is trained on."""
    views: int = Field(4, ge=1, le=32)
    """Crops of each box: the box itself, and copies that are shifted, mirrored, shrunk and lit differently."""
    boxes_per_class: int = Field(500, ge=2)
    """The most boxes of one class that are used."""
    min_box_side: Annotated[float, Flag("PIXELS")] = Field(12, ge=1)
    """Boxes narrower or lower than this many pixels are left out."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Decides the boxes, their copies, the batches and where training starts."""
