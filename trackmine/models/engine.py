"""Running a network: through OpenVINO on a processor, or through torch on a GPU."""

from __future__ import annotations

import ctypes
import hashlib
import logging
import operator
import os
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import platformdirs
from filelock import FileLock

from trackmine.errors import TrackmineError
from trackmine.models.weights import Weights
from trackmine.schemas.settings.execution import EngineSettings

if TYPE_CHECKING:
    import torch

Arrays = tuple[np.ndarray, ...]

GPU_BATCH_FACTOR = 8


@dataclass(frozen=True)
class Engine:
    """Where and how networks run."""

    device: str = "cpu"
    """`cpu` is OpenVINO. Anything else is a torch device, such as `cuda:0`."""
    reduced_precision: bool = True
    threads: int = 1

    @classmethod
    def choose(cls, settings: EngineSettings, threads: int = 1) -> Engine:
        return cls(devices(settings.device)[0], settings.precision == "auto", threads)


def devices(wanted: str) -> list[str]:
    """The devices that a `device` setting stands for on this machine."""
    gpus = [] if wanted == "cpu" else [f"cuda:{index}" for index in range(_gpu_count())]
    if wanted in ("cpu", "auto"):
        return gpus or ["cpu"]
    if chosen := [gpu for gpu in gpus if wanted in ("cuda", gpu)]:
        return chosen
    raise TrackmineError(f"device {wanted} was asked for, but torch sees {len(gpus)} CUDA devices; try --device cpu")


def _gpu_count() -> int:
    try:  # importing torch takes seconds, which a machine with no driver is spared
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


class Network:
    """A function from arrays to arrays, all with one row for each item.

    `graph` names, as `module:Class`, a torch module in `graphs` that is built from `weights`. Its `example()` gives
    inputs and, for each, the axes whose length may vary. Once it is converted, torch is not imported.
    """

    def __init__(self, graph: str, weights: Weights, engine: Engine, batch: int = 1) -> None:
        self._run: Callable[[Arrays], Arrays]
        if engine.device == "cpu":
            self.batch, self._run = batch, _on_openvino(_converted(graph, weights), engine)
        else:
            self.batch, self._run = batch * GPU_BATCH_FACTOR, _on_torch(_build(graph, weights), engine)
        self._fixed_batch = engine.device == "cpu"

    def __call__(self, *inputs: np.ndarray) -> Arrays:
        count, parts = len(inputs[0]), []
        for start in range(0, count, self.batch):
            chunk = tuple(array[start : start + self.batch] for array in inputs)
            if self._fixed_batch and len(chunk[0]) < self.batch:  # each new shape would be compiled anew
                chunk = tuple(np.resize(array, (self.batch, *array.shape[1:])) for array in chunk)
            parts.append(self._run(chunk))
        return tuple(np.concatenate(outputs)[:count] for outputs in zip(*parts, strict=True))


def _build(graph: str, weights: Weights) -> torch.nn.Module:
    module, _, name = graph.partition(":")
    return getattr(import_module(f"trackmine.models.graphs.{module}"), name)(weights).eval()


def _on_torch(module: torch.nn.Module, engine: Engine) -> Callable[[Arrays], Arrays]:
    import torch

    device = torch.device(engine.device)
    module.to(device)

    def run(inputs: Arrays) -> Arrays:
        with torch.inference_mode(), torch.autocast(device.type, torch.float16, engine.reduced_precision):
            outputs = module(*(torch.tensor(np.ascontiguousarray(array), device=device) for array in inputs))
        return tuple(output.float().cpu().numpy() for output in outputs)

    return run


def _on_openvino(path: Path, engine: Engine) -> Callable[[Arrays], Arrays]:
    import openvino

    core = openvino.Core()
    bf16 = engine.reduced_precision and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    options = {
        "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
        "INFERENCE_NUM_THREADS": engine.threads,
        "ENABLE_CPU_PINNING": False,  # or every worker would take the same core
    }

    @lru_cache(maxsize=1)
    def compiled(shapes: tuple[tuple[int, ...], ...]) -> Any:
        model = core.read_model(path)
        model.reshape({index: list(shape) for index, shape in enumerate(shapes)})
        return core.compile_model(model, "CPU", options)

    return lambda inputs: compiled(tuple(array.shape for array in inputs))(list(inputs)).to_tuple()


def cache_folder() -> Path:
    return Path(os.environ.get("TRACKMINE_CACHE") or platformdirs.user_cache_path("trackmine"))


def _converted(graph: str, weights: Weights) -> Path:
    """The graph in OpenVINO's format, for inputs of any size."""
    module, _, name = graph.partition(":")
    graphs = files("trackmine.models.graphs")
    source = b"".join((graphs / f"{stem}.py").read_bytes() for stem in (module, "pixels"))
    key = hashlib.sha1(source + f"{weights.version.revision} {version('openvino')}".encode()).hexdigest()
    path = cache_folder() / f"{name}-{key[:16]}.xml"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            logging.getLogger(__name__).info("Converting %s for this machine, once", weights.version.id)
            _convert(_build(graph, weights), path)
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
