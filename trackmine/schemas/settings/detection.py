"""Settings of running a detector, and of the self-learning camera."""

from typing import Annotated, Literal

from pydantic import Field

from trackmine.schemas.settings.base import Flag, Settings
from trackmine.schemas.settings.execution import EngineSettings
from trackmine.schemas.settings.sources import SourceSettings


class DetectionSettings(SourceSettings, EngineSettings):
    min_score: Annotated[float, Flag(common=True)] = Field(0.01, ge=0, le=1)
    """The lowest score that is written. The default is low enough for AP."""
    draw_score: Annotated[float | None, Flag(default="each class's threshold")] = Field(None, ge=0, le=1)
    """The lowest score that --video draws."""
    enlarge: float = Field(1.0, ge=0.1, le=4)
    """Show the model frames this many times the size that it takes by default. Larger finds smaller objects."""


class LearningSettings(Settings):
    """They change what is learnt, so a model pins them."""

    seeds: Annotated[str, Flag("MODEL", common=True)] = "oracle"
    """Where seeds come from: oracle, a model folder, a hub id, or a run in which the class is a category."""
    seed_share: float = Field(0.05, gt=0, le=1)
    """A detection is a seed when it scores as high as this top share of the detections before it."""
    min_seed_score: float = Field(0.9, ge=0.5, le=1)
    """No detection below this score is a seed, however poor the others are."""
    oracle_every: int = Field(4, ge=1, le=10_000)
    """The oracle sees one in this many tracked frames."""
    tracking_rate: float = Field(15.0, gt=0, le=1000)
    """The most frames a second that are tracked and learnt from."""
    features: Literal["network", "fisher"] = "network"
    """What describes a window: the middle layers of the backbone, or the paper's Fisher vectors."""
    backbone: str = "timm/resnet18.a1_in1k"
    """The timm network of --features network: a hub id or a folder."""
    feature_pixels: int = Field(442_368, ge=16_384, le=4_000_000)
    """Frames are resized to about this many pixels. More finds smaller objects, and costs in proportion."""
    joint: bool = True
    """Learn the trackers together. --no-joint is the paper's baseline I-EIT."""
    refine: bool = True
    """Correct and restart trackers, and learn to tighten and rescore boxes. --no-refine is the paper's EIT."""
    margin: float = Field(4.0, ge=0, le=20)
    """The logits by which an updated tracker must rank its instance first. The paper's search has 0."""


class AdaptSettings(LearningSettings, SourceSettings, EngineSettings):
    last_frame: Annotated[int | None, Flag("N", common=True)] = Field(None, ge=0)
    """Stop after this frame of each recording, or of a live stream. Frames count from 0."""
    save_seconds: float = Field(30.0, ge=0)
    """The longest time between two saves of the model, which is the most that a crash can lose."""
    reconnect_seconds: float = Field(120.0, ge=0)
    """How long to keep reopening a live stream that breaks or falls silent."""
