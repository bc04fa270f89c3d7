"""Networks in OpenVINO's format, made once for a machine and kept in a cache."""

import hashlib
import logging
import operator
import tempfile
import warnings
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from filelock import FileLock

from trackmine.inference.cache import cache_folder
from trackmine.inference.weights import Weights


def build(graph: str, weights: Weights) -> Any:
    """The torch module that `module:Class` names under `trackmine`."""
    return resolve_name(f"trackmine.{graph}")(weights).eval()


def converted(graph: str, weights: Weights) -> Path:
    """The graph for inputs of any size."""
    module, _, name = graph.partition(":")
    paths = (files("trackmine") / f"{each.replace('.', '/')}.py" for each in (module, "inference.pixels"))
    source = b"".join(path.read_bytes() for path in paths)
    key = hashlib.sha1(source + f"{weights.version.revision} {version('openvino')}".encode()).hexdigest()
    path = cache_folder() / f"{name}-{key[:16]}.xml"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                logging.getLogger(__name__).info("Preparing %s (%s) for this machine, once", weights.version.id, name)
                _convert(build(graph, weights), path)
    return path


def _convert(module: Any, path: Path) -> None:
    import openvino
    import torch
    from openvino.frontend.pytorch import OpExtension

    inputs, free_axes = module.example()
    shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free_axes]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.export.export(module, inputs, dynamic_shapes=shapes)
        # OpenVINO has no rule of its own for Python's % on a size, with which SAM pads its windows.
        modulo = OpExtension("FloorMod", str(operator.mod), {}, {"auto_broadcast": "numpy"})
        model = openvino.convert_model(program, extension=modulo)
    with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
        openvino.save_model(model, Path(drafts, path.name), compress_to_fp16=False)
        for finished in (path.with_suffix(".bin"), path):  # the .xml file vouches for the .bin file
            Path(drafts, finished.name).replace(finished)
