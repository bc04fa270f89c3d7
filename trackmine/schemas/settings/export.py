"""What goes into an exported data set."""

from typing import Any, Literal

from pydantic import Field, field_validator

from trackmine.schemas.settings.base import Settings

# Below this score a track that only the oracle has labelled is doubtful, unless `min_score` says otherwise.
SURE_SCORE = 0.8


class ExportSettings(Settings):
    format: Literal["coco", "yolo", "mot", "kitti", "kitti-tracking"] = "coco"
    """`kitti` is the object benchmark's layout. `mot` and `kitti-tracking` keep every frame."""
    category: tuple[str, ...] = ()
    """A class of the oracle's, a name that you gave, or `unknown`. Repeat it for more. Default: all but `unknown`."""
    min_score: float | None = Field(None, ge=0, le=1)
    """Tracks below it are doubtful. Default: 0.5 for the oracle's labels, and 0 for tracks that you named."""
    where: str | None = None
    """Choose frames by the tracks that meet this SQL condition on tracks, categories and clusters."""
    sql: str | None = None
    """The same, by a query that gives a column track_id."""
    thin: bool = True
    """Leave out frames that are much like the one before."""
    min_interval: float = Field(0.5, ge=0)
    """Seconds between thinned frames."""
    max_overlap: float = Field(0.7, ge=0, le=1)
    """A thinned frame needs a new track, or a box that overlaps its last exported one by at most this IoU."""
    split: Literal["auto", "sequence", "time", "none"] = "auto"
    """How validation is kept apart. `auto` splits by sequence if that comes near val_share and keeps every class."""
    val_share: float = Field(0.2, gt=0, lt=1)
    """The share of the frames to validate on."""
    gap: float = Field(2.0, ge=0)
    """Seconds left out before the validation frames, in a split by time."""
    images: bool = True
    """Write the frames, which needs the video."""
    masks: bool = False
    """In COCO, add `segmentation` to the boxes whose mask was measured."""

    @field_validator("category", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value
