"""Running a network: through OpenVINO on a processor, or through torch on a GPU."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trackmine.errors import TrackmineError
from trackmine.inference.conversion import build, converted
from trackmine.inference.weights import Weights
from trackmine.schemas.settings.execution import EngineSettings

if TYPE_CHECKING:
    import torch

Arrays = tuple[np.ndarray, ...]

GPU_BATCH_FACTOR = 8

_startup: list[float] = []


@dataclass(frozen=True)
class Engine:
    """Where and how networks run."""

    device: str = "cpu"
    """`cpu` is OpenVINO. Anything else is a torch device, such as `cuda:0`."""
    reduced_precision: bool = True
    threads: int = 1
    remote: Callable[[str, Weights, int], tuple[int, Callable[[Arrays], Arrays]]] | None = field(
        default=None, compare=False
    )
    """Opens a graph in another process: from its name, weights and batch, to that process's batch and a function."""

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

    `graph` names a torch module that is built from `weights`, as `module:Class` under `trackmine`. Its `example()`
    gives inputs and, for each, the axes whose length may vary. Once it is converted, torch is not imported.
    """

    def __init__(self, graph: str, weights: Weights, engine: Engine, batch: int = 1) -> None:
        self._run: Callable[[Arrays], Arrays]
        if engine.remote:
            self.batch, self._run = engine.remote(graph, weights, batch)
        elif engine.device == "cpu":
            self.batch, self._run = batch, _on_openvino(converted(graph, weights), engine)
        else:
            self.batch, self._run = batch * GPU_BATCH_FACTOR, _on_torch(build(graph, weights), engine)
        self._fixed_batch = engine.device == "cpu" and not engine.remote

    def __call__(self, *inputs: np.ndarray) -> Arrays:
        count, parts = len(inputs[0]), []
        for start in range(0, count, self.batch):
            chunk = tuple(array[start : start + self.batch] for array in inputs)
            if self._fixed_batch and len(chunk[0]) < self.batch:  # each new shape would be compiled anew
                chunk = tuple(np.resize(array, (self.batch, *array.shape[1:])) for array in chunk)
            parts.append(self._run(chunk))
        return tuple(np.concatenate(outputs)[:count] for outputs in zip(*parts, strict=True))


def _on_torch(module: torch.nn.Module, engine: Engine) -> Callable[[Arrays], Arrays]:
    import torch

    device = torch.device(engine.device)
    module.to(device)

    def run(inputs: Arrays) -> Arrays:
        with torch.inference_mode(), torch.autocast(device.type, torch.float16, engine.reduced_precision):
            outputs = module(*(torch.tensor(np.ascontiguousarray(array), device=device) for array in inputs))
        return tuple(output.float().cpu().numpy() for output in outputs)

    return run


def startup_seconds() -> float:
    """Give the time that this process has spent reading and compiling networks."""
    return sum(_startup)


def has_bf16() -> bool:
    import openvino

    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _on_openvino(path: Path, engine: Engine) -> Callable[[Arrays], Arrays]:
    import openvino

    core = openvino.Core()
    options = {
        "INFERENCE_PRECISION_HINT": "bf16" if engine.reduced_precision and has_bf16() else "f32",
        "INFERENCE_NUM_THREADS": engine.threads,
        "ENABLE_CPU_PINNING": False,  # or every worker would take the same core
    }

    @lru_cache(maxsize=1)
    def compiled(shapes: tuple[tuple[int, ...], ...]) -> Any:
        started, model = time.perf_counter(), core.read_model(path)
        model.reshape({index: list(shape) for index, shape in enumerate(shapes)})
        ready = core.compile_model(model, "CPU", options)
        _startup.append(time.perf_counter() - started)
        return ready

    return lambda inputs: compiled(tuple(array.shape for array in inputs))(list(inputs)).to_tuple()
