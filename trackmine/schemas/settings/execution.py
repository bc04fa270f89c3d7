"""Settings of execution. They are free to change between calls on one run."""

from typing import Literal

from pydantic import Field, field_validator

from trackmine.schemas.settings.base import Settings


class EngineSettings(Settings):
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """Where models run: auto, cpu, cuda or cuda:N. auto takes CUDA when present."""
    precision: Literal["auto", "fp32"] = "auto"
    """auto is bf16 on a processor that has it, fp16 on a GPU, and otherwise fp32."""


class ExecutionSettings(EngineSettings):
    workers: int | None = Field(None, ge=1, le=1024)
    """Shards mined at once on a machine. By default one for each GPU, or for each core that memory allows."""
    sample: float | None = Field(None, gt=0, le=1)
    """Mine only this share of the shards, such as 1% or 0.01, spread over all inputs. A full run reuses them."""
    stall_seconds: float = Field(600, gt=0)
    """A worker that reports no progress for this long is stopped, and its shard counts as failed."""

    @field_validator("sample", mode="before")
    @classmethod
    def _read_percentage(cls, value: object) -> object:
        if isinstance(value, str) and value.strip().endswith("%"):
            return float(value.strip().removesuffix("%").replace(",", ".")) / 100
        return value
