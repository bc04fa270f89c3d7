"""What a run was made from, and how."""

from pydantic import JsonValue

from trackmine.schemas.recordings import Record, Sequence

FORMAT_VERSION = 2

# Mining keeps the embedder that the run began with. `embed` may name another for the table.
MINING_ROLE, TABLE_ROLE = "embedder", "table_embedder"


class ModelVersion(Record):
    id: str
    revision: str


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    package_version: str
    inputs: list[str] = []
    settings: dict[str, JsonValue] = {}
    models: dict[str, ModelVersion] = {}
    """By role: oracle, proposer, embedder."""
    sequences: list[Sequence] = []

    @property
    def embedder_revision(self) -> str | None:
        """The revision of the model whose vectors the table `embeddings` holds."""
        model = self.models.get(TABLE_ROLE) or self.models.get(MINING_ROLE)
        return model.revision if model else None
