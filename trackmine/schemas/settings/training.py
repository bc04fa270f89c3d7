"""Training a detector."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from trackmine.schemas.settings.base import Flag
from trackmine.schemas.settings.execution import EngineSettings


class TrainingSettings(EngineSettings):
    EXECUTION: ClassVar[frozenset[str]] = frozenset({"device", "precision", "launcher", "job_folder", "feature_cache"})
    """These may change while a job is resumed."""

    detector: Annotated[str, Flag("KIND", common=True)] = "detr"
    """detr adapts the run's oracle to the known classes, beside a compact detector of the new ones. compact trains that
    one alone, for deployment. faster-rcnn learns all classes, in the environment that `make detectron2` builds."""
    weights: Annotated[str | None, Flag("MODEL")] = None
    """What to start from. For detr, a folder or hub id. For faster-rcnn: coco (the default), resnet50 or resnet18
    (ImageNet), a model folder, or a .safetensors file."""
    backbone: Annotated[str, Flag("MODEL")] = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
    """The compact detector's backbone: one of timm's convolutional networks, as a hub id or a folder."""
    with_coco: Annotated[str | None, Flag("FILE")] = None
    """A COCO-format .json file, or the folder that holds it, to train on together with the tracks."""
    coco_images: str | None = None
    """The folder of that data set's images, if it is not found near the file."""
    cyclists: bool = True
    """Report a person who rides a bicycle as a `cyclist`, if the runs show one."""
    min_track_score: float = Field(0.8, ge=0, le=1)
    """A track of a known class below this score is neither an example nor background."""
    held_out: float = Field(0.15, ge=0, le=0.5)
    """The share of the frames that is held out for validation, in stretches."""
    max_frames: int = Field(400, ge=1, le=100_000)
    """The most frames to train on, from the runs and again from --with-coco. The compact detector takes a quarter."""
    steps: Annotated[int, Flag("N", common=True)] = Field(300, ge=1, le=10_000_000)
    """Steps of the optimiser. detr takes three passes of half as many; compact takes these, and then twice as many."""
    batch: int = Field(4, ge=1, le=1024)
    """Images in a step."""
    learning_rate: float = Field(1e-4, gt=0, le=0.1)
    """AdamW's rate at its peak. Layers that start from nothing take a multiple of it."""
    step_back: float = Field(0.5, ge=0, lt=1)
    """Weight interpolation: how far detr's weights return towards the starting ones, which makes it forget less."""
    remeasure: bool = True
    """Measure the boxes of new classes again with SAM before training on them."""
    remeasure_model: str = "facebook/sam2.1-hiera-tiny"
    """The SAM 2 model that does so."""
    likeness_model: str = "facebook/dinov2-small"
    """A vision transformer that tells which places look nothing like a new class, and so are negatives for it."""
    likeness: bool = True
    """Take such places as negatives. Without them, a new class has only the paper's, and gives more false boxes."""
    enlarge: float = Field(1.0, ge=0.1, le=4)
    """Train, and later detect, on frames this many times the usual size. Larger finds smaller objects."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the order of the examples."""
    launcher: Annotated[str | None, Flag("COMMAND")] = None
    """A command that runs the job's script, such as "sbatch --gres=gpu:1". By default it is a local process."""
    job_folder: str | None = None
    """A local or mounted folder for the job, which the launcher's machine must see. By default MODEL/job."""
    feature_cache: str | None = None
    """A local folder in which detr keeps each frame's encoder features for later jobs."""

    @model_validator(mode="after")
    def _images_need_labels(self) -> Self:
        if self.coco_images and not self.with_coco:
            raise ValueError("--coco-images needs --with-coco")
        return self
