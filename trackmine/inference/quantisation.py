"""Post-training quantisation of a converted network to int8.

Each input channel has a range of its own, which is folded into the weights. So a channel with rare, large activations
costs the others little precision, and nothing needs to be clipped.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openvino
from openvino import opset13 as ops

from trackmine.inference.int8 import cpu_features
from trackmine.inference.on_openvino import Arrays, core, cpu_options, has_bf16

EQUALISATION = 0.5  # 0 gives every channel the widest one's range, and 1 gives each its own
HEADROOM = 1.25  # for activations beyond those of the calibration
MIN_WEIGHTS = 4096  # of a layer: a smaller one gains nothing
MAX_ERROR = 0.3  # of an output's norm. The default models stay under half of it.
_CHANNELS = (1, -1, 1, 1)
_PRODUCT = "int8 "  # starts the name of a linear layer that has been replaced


@dataclass(frozen=True)
class _Statistics:
    """Of a layer's input, by channel."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    varies: bool
    """False for an input that follows from the image's size alone, and is folded when the model is compiled."""

    @property
    def is_signed(self) -> bool:
        return bool(self.low.min() < 0)

    @property
    def range(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each channel's lowest and highest level."""
        spread = self.high - self.low * self.is_signed
        width = HEADROOM * spread.max() * np.maximum(spread / spread.max(), 0.01) ** EQUALISATION
        low = (self.low - (width - spread) / 2) * self.is_signed
        return low, low + width


def checked_int8(source: Path, layers: str, samples: list[Arrays]) -> openvino.Model | None:
    """Read a model and quantise it. None if this CPU's kernels refuse the result, or give other outputs with it."""
    model = core().read_model(source)
    expected = _outputs(model, samples[0], "f32")
    _quantise(model, layers, samples)
    try:
        outputs = _outputs(model, samples[0], "bf16" if has_bf16() else "f32")
    except RuntimeError:
        return None
    errors = [
        np.linalg.norm(ours - exact) / np.linalg.norm(exact) for ours, exact in zip(outputs, expected, strict=True)
    ]
    return model if np.max(errors) < MAX_ERROR else None


def _outputs(model: openvino.Model, inputs: Arrays, precision: str) -> Arrays:
    sized = model.clone()
    sized.reshape({index: list(each.shape) for index, each in enumerate(inputs)})
    return core().compile_model(sized, "CPU", cpu_options(precision, 1))(list(inputs)).to_tuple()


def _quantise(model: openvino.Model, layers: str, samples: list[Arrays]) -> None:
    """Replace the model's `layers`, which are `Convolution` or `MatMul`, with int8 ones."""
    nodes = [node for node in model.get_ordered_ops() if node.get_type_name() == layers and _has_weights(node)]
    for node, seen in zip(nodes, _calibrate(model, nodes, samples), strict=True):
        if not seen.varies:
            continue
        if layers == "MatMul":
            _replace_product(node, seen)
        elif seen.low.min() >= 0:  # the padding's zero must be a level
            layout = {name: node.get_attributes()[name] for name in ("strides", "pads_begin", "pads_end", "dilations")}
            levels = _levels(node.input_value(0), seen, _CHANNELS)
            node.output(0).replace(_convolution(levels, _constant(node), seen, layout).output(0))
    model.validate_nodes_and_infer_types()


def _constant(node: openvino.Node) -> np.ndarray:
    """Give a node's second input, or an empty array if that is computed."""
    source = node.input_value(1).get_node()
    return source.get_data() if source.get_type_name() == "Constant" else np.zeros(0)


def _has_weights(node: openvino.Node) -> bool:
    is_linear = _constant(node).ndim == 2 and node.get_attributes().get("transpose_b")
    return _constant(node).size >= MIN_WEIGHTS and bool(is_linear or node.get_type_name() == "Convolution")


def _calibrate(model: openvino.Model, nodes: list[openvino.Node], samples: list[Arrays]) -> list[_Statistics]:
    outputs = []
    for node in nodes:
        rank = node.get_input_partial_shape(0).rank.get_length()
        others = [0, 2, 3] if node.get_type_name() == "Convolution" else list(range(rank - 1))
        outputs += [each(node.input_value(0), others) for each in (ops.reduce_min, ops.reduce_max, ops.reduce_mean)]
    probe = openvino.Model(outputs, model.get_parameters()).clone()
    run = core().compile_model(probe, "CPU", cpu_options("f32", 1))
    seen = [np.stack(each) for each in zip(*(run(list(inputs)).to_tuple() for inputs in samples), strict=True)]
    return [
        _Statistics(low.min(0), high.max(0), mean.mean(0), bool(np.ptp(mean, 0).any()))
        for low, high, mean in zip(seen[::3], seen[1::3], seen[2::3], strict=True)
    ]


def _levels(source: openvino.Output, seen: _Statistics, shape: tuple[int, ...]) -> openvino.Node:
    """Round a layer's input to 256 levels from 0 to 1. `shape` lays its channels along their axis."""
    low, high = (each.reshape(shape).astype(np.float32) for each in seen.range)
    return ops.fake_quantize(source, low, high, np.float32(0), np.float32(1), 256)


def _convolution(levels: openvino.Node, weights: np.ndarray, seen: _Statistics, layout: dict) -> openvino.Node:
    """Build an int8 convolution, with the bias that keeps its mean output what it was."""
    low, high = seen.range
    step = (high - low) / 255
    folded = weights * step.reshape(_CHANNELS)
    scale = _largest(folded, seen.is_signed).clip(1e-12) / 127
    rounded = np.round(folded / scale)
    bias = weights.sum((2, 3)) @ seen.mean - (rounded * scale).sum((2, 3)) @ ((seen.mean - low) / step)
    stored = ops.multiply(ops.convert(ops.constant(rounded.astype(np.int8)), "f32"), (255 * scale).astype(np.float32))
    return ops.add(ops.convolution(levels, stored, **layout), _by_channel(bias))


def _largest(weights: np.ndarray, is_signed: bool) -> np.ndarray:
    """Give the weight that is stored as 127, for each output channel.

    Without VNNI, the products of two neighbouring input channels are added in 16 bits. That overflows if their weights
    add up to more than 128 and the inputs are at high levels, as signed ones are: their zero lies in mid-range.
    """
    if is_signed and not any("vnni" in feature for feature in cpu_features()):
        pairs = np.add.reduceat(weights, np.arange(0, weights.shape[1], 2), axis=1)
        weights = np.concatenate([weights, pairs], axis=1)
    return np.abs(weights).max((1, 2, 3), keepdims=True)


def _replace_product(node: openvino.Node, seen: _Statistics) -> None:
    """Rewrite a linear layer as a 1×1 convolution, whose int8 kernels are twice as fast on AVX2."""
    source, weights = node.input_value(0), _constant(node)
    if source.get_node().get_friendly_name().startswith(_PRODUCT):  # so rounding fuses into the layer before
        image = _levels(_as_image(source, weights.shape[1]), seen, _CHANNELS)
    else:  # so the transposition is free
        image = _as_image(_levels(source, seen, (-1,)), weights.shape[1])
    layout = {"strides": [1, 1], "pads_begin": [0, 0], "pads_end": [0, 0], "dilations": [1, 1]}
    product = _convolution(image, weights[..., None, None], seen, layout)
    while len(users := node.output(0).get_target_inputs()) == 1:  # its bias and activation fuse only before reshaping
        user = users.pop().get_node()
        if user.get_type_name() == "Add" and _constant(user).size == len(weights):
            product = ops.add(product, _by_channel(_constant(user)))
        elif user.get_type_name() == "Gelu":
            product = ops.gelu(product, user.get_attributes()["approximation_mode"])
        else:
            break
        node = user
    shape = ops.concat([ops.slice(ops.shape_of(source), [0], [-1], [1]), ops.constant([len(weights)], np.int64)], 0)
    rows = ops.reshape(ops.transpose(product, [0, 2, 3, 1]), shape, False)
    node.output(0).replace(rows.output(0))
    rows.set_friendly_name(f"{_PRODUCT}{node.get_friendly_name()}")


def _as_image(rows: openvino.Output, channels: int) -> openvino.Output:
    return ops.transpose(ops.reshape(rows, [1, 1, -1, channels], False), [0, 3, 1, 2]).output(0)


def _by_channel(values: np.ndarray) -> openvino.Node:
    return ops.constant(values.reshape(_CHANNELS).astype(np.float32))
