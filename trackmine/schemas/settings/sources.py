"""How recordings are read."""

from typing import ClassVar

from pydantic import Field

from trackmine.schemas.settings.base import Settings


class SourceSettings(Settings):
    PER_INPUT: ClassVar[frozenset[str]] = frozenset(
        {"ignore_mask", "stereo_right", "stereo_calibration", "stereo_baseline", "camera_models"}
    )
    """These describe the inputs of one call. Each sequence keeps what it needs of them, and the manifest pins none."""

    fps: float = Field(10.0, ge=0.001, le=1000)
    """Frames a second of a plain image folder."""
    ignore_mask: str | None = None
    """An image of the frame's shape, white where nothing is to be mined, for inputs with no mask beside them."""
    stereo_right: str | None = None
    """The right camera's video or folder, when the input is the left camera's."""
    stereo_calibration: str | None = None
    """The OpenCV calibration file of your own stereo rig."""
    stereo_baseline: float | None = Field(None, gt=0, le=100)
    """Metres between your rig's cameras, when its calibration is in neither metres nor millimetres."""
    camera_models: str | None = None
    """The folder of RobotCar's camera models and distortion tables, when it is not near the traversal."""
