"""How recordings are read."""

from pydantic import Field

from trackmine.schemas.settings.base import Settings


class SourceSettings(Settings):
    fps: float = Field(10.0, gt=0, le=1000)
    """Frames a second of a plain image folder."""
