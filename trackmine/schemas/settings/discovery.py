"""How tracks are clustered."""

from pydantic import Field

from trackmine.schemas.settings.base import Settings


class ClusterSettings(Settings):
    min_cluster_size: int = Field(5, ge=2)
    """The fewest tracks that make a cluster."""
