"""All that a worker needs besides its shards."""

import uuid

from pydantic import Field

from trackmine.schemas.manifest import ModelVersion
from trackmine.schemas.recordings import Record
from trackmine.schemas.settings.execution import ExecutionSettings
from trackmine.schemas.settings.mining import MiningSettings

MODEL_ROLES = ("oracle", "proposer", "embedder")


class MiningJob(Record):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    settings: MiningSettings
    execution: ExecutionSettings
    models: dict[str, ModelVersion]
