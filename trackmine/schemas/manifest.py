"""What a run was made from, and how."""

from pydantic import JsonValue

from trackmine.schemas.recordings import Record, Sequence

FORMAT_VERSION = 2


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
