"""Networks in OpenVINO's format, made once for a machine and kept in a cache. A damaged one is made again."""

import ast
import errno
import hashlib
import logging
import sys
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from filelock import FileLock
from pydantic import BaseModel

from trackmine.errors import TrackmineError, first_line
from trackmine.inference.cache import cache_folder, writing_to
from trackmine.inference.int8 import Int8, cpu_features
from trackmine.inference.on_openvino import core
from trackmine.inference.weights import Weights
from trackmine.processes.child_process import ChildDied, ChildProcess

_FORMAT = 2  # of the cache, and of the method of conversion
_LIBRARIES = ("openvino", "torch", "transformers", "timm")
_SHAPE_NO_GRAPH = {
    "trackmine.errors",
    *(f"trackmine.inference.{name}" for name in ("weights", "engine", "on_openvino")),
}
_PACKAGES = Path(__file__).parents[2]

_log = logging.getLogger(__name__)


class Conversion(BaseModel):
    """The record beside a converted network. It is written last, and vouches for the .xml and .bin files."""

    shapes: list[list[int | None]] = []
    """Of each input. None is an axis of any length."""
    checksum: int = 0
    failure: str | None = None
    """Why the graph cannot be converted, so that it is not tried again."""


def build(graph: str, weights: Weights) -> Any:
    """Make the torch module that `module:Class` names under `trackmine`."""
    return resolve_name(f"trackmine.{graph}")(weights).eval()


def converted(graph: str, weights: Weights, reads: Sequence[str] = ("*",)) -> tuple[Path, Conversion]:
    """Give a graph's .xml file and its record. `reads` are patterns of the model's files that the graph is made of."""
    module, _, name = graph.partition(":")
    facts = [_FORMAT, weights.fingerprint(reads), *_versions(), *_sources(f"trackmine.{module}")]
    path = cache_folder() / f"{name}-{hashlib.sha1(repr(facts).encode()).hexdigest()[:16]}.xml"
    if record := _verified(path):
        return path, record
    with writing_to(path.parent), FileLock(path.with_suffix(".lock")):
        if record := _verified(path):  # another worker of this machine was quicker
            return path, record
        why = "again, since its cached copy is damaged" if path.exists() else "for this machine, once"
        _log.info("Preparing %s (%s) %s", weights.version.id, name, why)
        if "faiss" not in sys.modules:
            return path, _convert(graph, weights, path)
        with closing(ChildProcess()) as child:  # torch must not be loaded beside faiss
            try:
                return path, child.call(_convert, graph, weights, path)
            except ChildDied as cause:
                raise TrackmineError(f"the process converting {weights.version.id} ended with {cause}") from None


def from_onnx(weights: Weights, name: str) -> tuple[Path, Conversion] | None:
    """Convert a model's own ONNX file, which needs no torch and takes under a second. None if it has no usable one."""
    if not (file := weights.folder / name).is_file():
        return None
    facts = [_FORMAT, hashlib.sha256(content := file.read_bytes()).digest(), version("openvino")]
    path = cache_folder() / f"{file.stem}-{hashlib.sha1(repr(facts).encode()).hexdigest()[:16]}.xml"
    if record := _verified(path):
        return path, record
    try:
        model = core().read_model(content)  # from memory, so that it can name no other file
    except RuntimeError:
        return None
    sides = (each.get_partial_shape() for each in model.inputs)
    record = Conversion(shapes=[[side.get_length() if side.is_static else None for side in each] for each in sides])
    with writing_to(path.parent), FileLock(path.with_suffix(".lock")):
        return path, _verified(path) or _store(model, record, path)


def quantised(source: Path, record: Conversion, int8: Int8) -> Path:
    """Give the .xml file of a converted network's int8 version, or its own if that fails on this machine."""
    facts = [int8.layers, cpu_features(), *_sources("trackmine.inference.quantisation")]
    path = source.with_stem(f"{source.stem}-int8-{hashlib.sha1(repr(facts).encode()).hexdigest()[:8]}")
    if not (made := _verified(path)):
        with writing_to(path.parent), FileLock(path.with_suffix(".lock")):
            made = _verified(path) or _quantise(source, record, int8, path)
    return source if made.failure else path


def _quantise(source: Path, record: Conversion, int8: Int8, path: Path) -> Conversion:
    from trackmine.inference.quantisation import checked_int8

    name = source.stem.partition("-")[0]
    _log.info("Quantising %s for this machine, once", name)
    if (model := checked_int8(source, int8.layers, list(int8.samples()))) is None:
        _log.info("%s does not hold up in int8 on this CPU, so it runs without, which is slower", name)
        return _store(None, Conversion(failure="it does not hold up in int8"), path)
    return _store(model, record, path)


@cache
def _versions() -> list[str]:
    return [version(library) for library in _LIBRARIES]


def _sources(module: str) -> list[str]:
    """Read the code of a module and of all that it imports from trackmine, without running any of it."""
    found, waiting = dict[str, str](), [module]
    while waiting:
        name = waiting.pop()
        file = _PACKAGES / f"{name.replace('.', '/')}.py"
        if name.startswith("trackmine.") and name not in found and name not in _SHAPE_NO_GRAPH and file.is_file():
            found[name], imported = _parsed(file.read_bytes())
            waiting += imported
    return [found[name] for name in sorted(found)]


@cache
def _parsed(source: bytes) -> tuple[str, list[str]]:
    """Give code without its comments and layout, and the names that it imports."""
    tree, imported = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            imported += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return ast.unparse(tree), imported


def _verified(path: Path) -> Conversion | None:
    try:
        record = Conversion.model_validate_json(path.with_suffix(".json").read_bytes())
        return record if record.failure or record.checksum == _checksum(path) else None
    except (OSError, ValueError):
        return None


def _checksum(path: Path) -> int:
    checksum = 0
    for file in (path, path.with_suffix(".bin")):
        checksum = zlib.crc32(np.memmap(file, mode="r").data if file.stat().st_size else b"", checksum)
    return checksum


def _convert(graph: str, weights: Weights, path: Path) -> Conversion:
    from trackmine.inference.tracing import trace

    module = build(graph, weights)
    try:
        model, shapes = trace(module)
    except (MemoryError, OSError):
        raise
    except Exception as error:  # torch and OpenVINO each refuse in many ways
        if "alloc" in str(error):  # a lack of memory may pass, so it is not recorded
            raise MemoryError(first_line(error)) from error
        return _store(None, Conversion(failure=first_line(error)), path)
    return _store(model, Conversion(shapes=shapes), path)


def _store(model: Any, record: Conversion, path: Path) -> Conversion:
    """Put an OpenVINO model in the cache, or with None only the record of its failure."""
    import openvino

    with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
        draft = Path(drafts, path.name)
        if model is not None:
            try:
                openvino.save_model(model, draft, compress_to_fp16=False)
            except RuntimeError as error:  # it gives no errno, and the folder has just been made
                raise OSError(errno.ENOSPC, f"the disk may be full: {first_line(error)}") from error
            record = record.model_copy(update={"checksum": _checksum(draft)})
        draft.with_suffix(".json").write_text(record.model_dump_json(), encoding="utf-8")
        for suffix in (".json",) if model is None else (".bin", ".xml", ".json"):
            draft.with_suffix(suffix).replace(path.with_suffix(suffix))
    return record
