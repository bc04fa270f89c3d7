"""Stand-ins for GPUs, for any Python process that has this folder on its path.

STAND_IN_GPUS is their number. Their networks run on the CPU, unless STAND_IN_LATENCY is set. Then each call takes so
many seconds and next to no CPU: it repeats the network's answer to the first item that it ever saw, which is kept in
the folder STAND_IN_ANSWERS.
"""

import os
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from trackmine.inference import engine as real

CpuNetwork = real.Network


class StandInNetwork:
    def __init__(self, graph: str, weights: object, engine: real.Engine, batch: int) -> None:
        self._name, self.batch = graph.partition(":")[2], batch * real.GPU_BATCH_FACTOR
        self._on_cpu = cache(lambda: CpuNetwork(graph, weights, replace(engine, device="cpu"), batch))

    def __call__(self, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        if "STAND_IN_LATENCY" not in os.environ:
            return self._on_cpu()(*inputs)
        file = Path(os.environ["STAND_IN_ANSWERS"], f"{self._name}{inputs[0].shape[1:]}.npz")
        if not file.exists():
            np.savez(file, *self._on_cpu()(*(array[:1] for array in inputs)))
        time.sleep(float(os.environ["STAND_IN_LATENCY"]))
        return tuple(np.repeat(answer, len(inputs[0]), 0) for answer in _answers(file))


@cache
def _answers(file: Path) -> list[np.ndarray]:
    return list(np.load(file).values())


real.devices = lambda wanted: [f"cuda:{index}" for index in range(int(os.environ["STAND_IN_GPUS"]))]
if "trackmine.workers.gpu_sharing" in sys.orig_argv:
    real.Network = StandInNetwork
