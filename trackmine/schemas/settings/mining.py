"""Settings that change what is mined. A run's manifest pins them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from trackmine.schemas.settings.base import Flag, Settings
from trackmine.schemas.settings.sources import SourceSettings

TRUSTED = 0.95  # what the tracker asks of a detection and of a label, on the oracle's calibrated scale
NO_ORACLE = "none"
_ORACLES_OWN = Flag("SCORE", default=f"the oracle's own, such as {TRUSTED} for DETR")
_NO_LIMIT = Flag("N", default="no limit")


class TrackingSettings(Settings):
    min_detection: Annotated[float | None, _ORACLES_OWN] = Field(None, gt=0, lt=1)
    """The weakest detection that may be part of a track."""
    min_label: Annotated[float | None, _ORACLES_OWN] = Field(None, gt=0, lt=1)
    """The confidence, over a whole track, that it needs to take a class."""
    min_proposal: float = Field(0.33, gt=0, lt=1)
    """The lowest objectness of a proposal that may be part of a track. A tiny one needs more."""
    min_objectness: float = Field(0.4, ge=0, lt=1)
    """The lowest score of an unknown track that is kept."""
    min_link: Annotated[float, Flag("IOU")] = Field(0.3, gt=0, lt=1)
    """The box IoU at which two detections, propagated to the same frames, are one object."""
    min_likeness: float = Field(0.7, gt=0, lt=1)
    """The appearance similarity, a correlation, at which a track is still propagated past its last detection."""
    carry_seconds: float = Field(1.0, gt=0, le=5)
    """How far flow propagates a detection, each way. It is also the overlap of shards."""
    known_reach: Annotated[float, Flag("SECONDS")] = Field(0.45, ge=0)
    """Seconds that a known track runs on past the oracle's first and last detection of it."""
    occlusion_seconds: float = Field(2.5, ge=0, le=10)
    """The longest that an object may go unseen and remain one track."""
    max_boxes: Annotated[int | None, _NO_LIMIT] = Field(None, ge=0)
    """Unknown tracks are added, best first, up to so many boxes in the mean frame. Known tracks are never dropped."""


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        "working_pixels": 240_000,
        "oracle_pixels": 380_000,
        "tracking_rate": 5.0,
        "oracle_seconds": 0.9,
        "known_reach": 0.7,
        "proposal_seconds": 2.7,
        "crops": 1,
    },
    "thorough": {
        "oracle_seconds": 0.2,
        "known_reach": 0.32,
        "proposal_seconds": 0.4,
        "min_proposal": 0.25,
        "min_objectness": 0.3,
        "crops": 5,
    },
}


class MiningSettings(SourceSettings, TrackingSettings):
    preset: Annotated[Literal["fast", "default", "thorough"], Flag(common=True)] = "default"
    """Trades speed for quality, by choosing other defaults for the other settings."""
    oracle: Annotated[str, Flag(common=True)] = "facebook/detr-resnet-50"
    """The detector of known classes: a hub id, or a folder such as one from `train` or `adapt`. With `none`, no
    class is known, and every object is left to be discovered."""
    hide_class: Annotated[tuple[str, ...], Flag("CLASS", common=True)] = ()
    """A class that the oracle is not to report, so that its objects are left to be discovered. May be repeated."""
    proposer: str = "facebook/sam2.1-hiera-tiny"
    """The SAM 2 model that proposes masks."""
    embedder: str = "facebook/dinov2-small"
    """The model that embeds crops."""
    shard_seconds: float = Field(8.0, ge=0.01)
    """The span of a recording that is mined as one shard. The last one can be a third longer."""
    working_pixels: int = Field(480_000, ge=16_384, le=4_000_000)
    """Larger frames are shrunk to this many pixels for tracking. Boxes are stored in the original pixels."""
    oracle_pixels: int = Field(840_000, ge=16_384, le=4_000_000)
    """The size of the oracle's input."""
    tracking_rate: Annotated[float, Flag("FPS")] = Field(10.0, gt=0, le=60)
    """Frames a second that flow, stereo and background subtraction see. Boxes between them are interpolated."""
    oracle_seconds: float = Field(0.4, gt=0, le=5)
    """The usual time between the oracle's keyframes where it finds moving objects. Elsewhere it is far longer."""
    proposal_seconds: float = Field(1.0, gt=0, le=30)
    """The time between proposal keyframes while the view changes. It is far longer for a still camera, and
    falls to a quarter where objects move or deform fast."""
    prompts: int = Field(1024, ge=0, le=2048)
    """The most points at which the proposer is asked for masks on a keyframe. It stops once they find little more."""
    max_proposals: Annotated[int | None, _NO_LIMIT] = Field(None, ge=0, le=1000)
    """The most masks kept from one keyframe."""
    crops: int = Field(3, ge=1, le=20)
    """The most crops stored for a track, spread over its life."""
    gap_seconds: float = Field(1.0, gt=0)
    """A longer time between two frames ends every track."""
    min_continuity: Annotated[float, Flag("SHARE")] = Field(0.1, ge=0, lt=1)
    """Where flow finds less than this share of one frame's detail in the next, there is a scene cut."""

    @property
    def models(self) -> dict[str, str]:
        """Give the model for each role. With `--oracle none`, that role is left out."""
        named = {"oracle": self.oracle, "proposer": self.proposer, "embedder": self.embedder}
        return {role: model for role, model in named.items() if (role, model.casefold()) != ("oracle", NO_ORACLE)}

    @model_validator(mode="after")
    def _hides_only_what_an_oracle_reports(self) -> Self:
        if self.hide_class and "oracle" not in self.models:
            raise ValueError("hide_class hides one of the oracle's classes, and the oracle is none; leave it out")
        return self

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return PRESETS.get(str(given.get("preset")), {}) | given
