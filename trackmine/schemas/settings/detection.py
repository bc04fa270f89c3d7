"""Settings of running a detector, and of the self-learning camera."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from trackmine.schemas.settings.base import Flag, Settings
from trackmine.schemas.settings.execution import EngineSettings
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.schemas.settings.training import TrainingSettings


class FeedSettings(SourceSettings):
    reconnect_seconds: float = Field(120.0, ge=0)
    """How long to keep reopening a live stream that breaks, falls silent or is closed."""


class DetectionSettings(FeedSettings, EngineSettings):
    min_score: Annotated[float | None, Flag(common=True, default="each class's threshold")] = Field(None, ge=0, le=1)
    """The lowest score that is written. 0.01 writes enough for `evaluate` to measure AP."""
    draw_score: Annotated[float | None, Flag(default="each class's threshold")] = Field(None, ge=0, le=1)
    """The lowest score that --video draws."""
    enlarge: float = Field(1.0, ge=0.1, le=4)
    """Show the model frames this many times the size that it takes by default. Larger finds smaller objects."""


SEED_SCORE = 0.9
COMPACT_BACKBONE = TrainingSettings().backbone
_LINEAR_BACKBONE = "timm/resnet18.a1_in1k"
_LINEAR_ONLY = ("features", "seed_share", "joint", "refine", "margin")


class LearningSettings(Settings):
    """They change what is learnt, so a model pins them."""

    seeds: Annotated[str, Flag("MODEL", common=True)] = "oracle"
    """Where seeds come from: oracle, a model folder, a hub id, or a run in which the class is a category."""
    detector: Literal["compact", "linear"] = "compact"
    """compact is a small network. linear is the paper's mean of linear trackers, of one class."""
    min_seed_score: Annotated[
        float | None, Flag(default=f"{SEED_SCORE}, or for compact the class's own threshold if that is lower")
    ] = Field(None, gt=0, le=1)
    """No detection below this score is a seed, however poor the others are."""
    oracle_every: int = Field(4, ge=1, le=10_000)
    """The oracle sees one in this many tracked frames."""
    tracking_rate: float = Field(15.0, gt=0, le=1000)
    """The most frames a second that are tracked and learnt from."""
    backbone: Annotated[str, Flag(default=f"{COMPACT_BACKBONE}, or {_LINEAR_BACKBONE} for linear")] = Field(
        default_factory=lambda given: _LINEAR_BACKBONE if given.get("detector") == "linear" else COMPACT_BACKBONE
    )
    """The timm network that the detector is built on: a hub id or a folder."""
    feature_pixels: int = Field(442_368, ge=16_384, le=4_000_000)
    """Frames are resized to about this many pixels. More finds smaller objects, and costs in proportion."""
    features: Literal["network", "fisher"] = "network"
    """For linear, what describes a window: the middle layers of the backbone, or the paper's Fisher vectors."""
    seed_share: float = Field(0.05, gt=0, le=1)
    """For linear, a detection is a seed when it scores as high as this top share of the detections before it, or
    with --no-refine of those of the whole file."""
    joint: bool = True
    """For linear, learn the trackers together. --no-joint is the paper's baseline I-EIT."""
    refine: bool = True
    """For linear, correct and restart trackers, and learn to tighten and rescore boxes. --no-refine is the paper's
    EIT."""
    margin: float = Field(4.0, ge=0, le=20)
    """For linear, the logits by which an updated tracker must rank its instance first. The paper's search has 0."""

    @model_validator(mode="after")
    def _suit_the_detector(self) -> Self:
        fields = LearningSettings.model_fields
        idle = [name.replace("_", "-") for name in _LINEAR_ONLY if getattr(self, name) != fields[name].default]
        if self.detector == "compact" and idle:
            raise ValueError(f"--{idle[0]} is a setting of --detector linear; give that too, for a new model")
        if self.detector == "linear" and (self.min_seed_score or SEED_SCORE) < 0.5:
            raise ValueError("--detector linear takes a --min-seed-score of at least 0.5")
        return self


class AdaptSettings(LearningSettings, FeedSettings, EngineSettings):
    last_frame: Annotated[int | None, Flag("N", common=True)] = Field(None, ge=0)
    """Stop after this frame of each recording, or of a live stream. Frames count from 0."""
    steps: Annotated[int, Flag("N")] = Field(1500, ge=1, le=10_000_000)
    """The most steps that the compact detector takes on its replay buffer when the recordings have ended. If
    given, it is also the `train --steps` of the detector that a run's named class needs first."""
    save_seconds: float = Field(30.0, ge=0)
    """The longest time between two saves of the model, which is the most that a crash can lose."""
