"""The generic tracker and the oracle's labels."""

from pydantic import Field

from trackmine.schemas.settings.base import Settings


class TrackingSettings(Settings):
    min_detection: float = Field(0.95, gt=0, lt=1)
    """The weakest detection that may be part of a track."""
    min_label: float = Field(0.95, gt=0, lt=1)
    """The confidence, over a whole track, that it needs to take a class."""
    min_proposal: float = Field(0.5, gt=0, lt=1)
    """The weakest proposal that may be part of a track."""
    min_objectness: float = Field(0.4, ge=0, lt=1)
    """The lowest score of an unknown track that is kept."""
    min_link: float = Field(0.35, gt=0, lt=1)
    """The box IoU at which two sightings, carried to the same frames, are one object."""
    min_likeness: float = Field(0.7, gt=0, lt=1)
    """A track runs on past its last sighting while its picture correlates this well with that one."""
    carry_seconds: float = Field(1.0, gt=0, le=5)
    """How far flow carries a sighting, each way. It is also the overlap of shards."""
    known_reach: float = Field(0.32, ge=0)
    """Seconds that a known track runs on past the oracle's first and last sighting of it."""
    occlusion_seconds: float = Field(1.5, ge=0, le=10)
    """The longest that an object may go unseen and remain one track."""
    max_boxes: int = Field(39, ge=0)
    """Unknown tracks are added, best first, up to so many boxes in the mean frame. Known tracks are never dropped."""
