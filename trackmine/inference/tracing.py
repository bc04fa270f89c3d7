"""From a torch module to an OpenVINO model."""

import operator
import warnings
from typing import Any

import numpy as np
import openvino
import torch
from openvino.frontend.pytorch import OpExtension

from trackmine.inference.on_openvino import core

_TOLERANCE = 0.01


class _FreeSizes(torch.overrides.TorchFunctionMode):
    """Rewrites two calls of Deformable DETR's in which a size would be replaced by the example's."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.linspace and len(args) == 3 and isinstance(args[2], torch.SymInt):
            start, end, count = args
            steps = torch.arange(count, **kwargs)
            return start + steps * (end - start) / steps[-1].clamp(min=1)
        if function is torch.as_tensor and len(args) == 1 and _holds_size(args[0]):
            return _stacked(args[0], kwargs)
        return function(*args, **kwargs)


def _holds_size(value: Any) -> bool:
    return any(map(_holds_size, value)) if isinstance(value, list | tuple) else isinstance(value, torch.SymInt)


def _stacked(value: Any, options: dict[str, Any]) -> torch.Tensor:
    if isinstance(value, list | tuple):
        return torch.stack([_stacked(each, options) for each in value])
    return torch.full((), value, **options)


def trace(module: Any) -> tuple[openvino.Model, list[list[int | None]]]:
    """Convert a module, and give its inputs' shapes, with None for an axis of any length.

    Its `example()` gives inputs and, for each, the axes whose length may vary. torch fixes such an axis in silence
    if the module takes its `len`. If its `trial()` gives other inputs, the model must agree with torch on them.
    """
    inputs, free_axes = module.example()
    free = [dict.fromkeys(axes, torch.export.Dim.AUTO) or None for axes in free_axes]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        with _FreeSizes():
            program = torch.export.export(module, inputs, dynamic_shapes=free)
        traced = [node.meta["val"] for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
        shapes = [[None if str(side).startswith("s") else int(side) for side in each.shape] for each in traced]
        # OpenVINO has no rules for Python's % and float() on a size, which SAM and Deformable DETR use.
        rules = [
            OpExtension("FloorMod", str(operator.mod), {}, {"auto_broadcast": "numpy"}),
            OpExtension("Convert", str(torch.sym_float), {}, {"destination_type": "f32"}),
        ]
        model = openvino.convert_model(program, extension=rules)
        if hasattr(module, "trial") and (others := module.trial()):
            _require_agreement(model, module, others)
    return model, shapes


def _require_agreement(model: openvino.Model, module: Any, inputs: tuple[torch.Tensor, ...]) -> None:
    sized = model.clone()
    sized.reshape({index: list(each.shape) for index, each in enumerate(inputs)})
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    outputs = core().compile_model(sized, "CPU", options)([each.numpy() for each in inputs]).to_tuple()
    for ours, stock in zip(outputs, module(*inputs), strict=True):
        # A detector that picks its best queries may order near ties differently.
        close = np.isclose(np.sort(ours, None), np.sort(stock.numpy(), None), _TOLERANCE, _TOLERANCE)
        if close.mean() < 0.9:
            raise ValueError("the converted model disagrees with torch")
