"""How tracks are clustered, and how the networks that compare them are trained."""

from typing import Literal, Self

from pydantic import Field, model_validator

from trackmine.schemas.settings.base import Settings

_READ_ONLY_BY = {
    "min_cluster_size": ("hdbscan",),
    "merge_affinity": ("hdbscan",),
    "refine": ("hdbscan",),
    "clusters": ("kmeans", "clusternet"),
    "similarity": ("clusternet",),
}


class ClusterSettings(Settings):
    method: Literal["hdbscan", "kmeans", "clusternet"] = "hdbscan"
    """How to cluster."""
    min_cluster_size: int | None = Field(None, ge=2, le=1_000_000)
    """HDBSCAN: the fewest tracks that make a cluster. By default it grows with the number of tracks, from 4 to 75."""
    merge_affinity: float = Field(0.05, gt=0, le=1)
    """HDBSCAN: join two clusters that share this much of their links to neighbours. Higher gives finer clusters."""
    refine: bool = True
    """HDBSCAN: denoise the embeddings first, and join touching clusters afterwards. Without it, plain HDBSCAN."""
    clusters: int = Field(50, ge=1, le=2000)
    """KMeans: how many clusters. ClusterNet: how many outputs, of which it may leave some unused."""
    similarity: str | None = None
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
