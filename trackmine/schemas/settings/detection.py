"""Running a detector."""

from pydantic import Field

from trackmine.schemas.settings.execution import EngineSettings
from trackmine.schemas.settings.sources import SourceSettings


class DetectionSettings(SourceSettings, EngineSettings):
    min_score: float = Field(0.01, ge=0, le=1)
    """The lowest score that is written. The default is low enough for AP."""
    draw_score: float = Field(0.7, ge=0, le=1)
    """The lowest score that --video draws."""
    enlarge: float = Field(1.0, ge=0.1, le=4)
    """Show a DETR model frames this many times the size that it takes by default. Larger finds smaller objects."""
