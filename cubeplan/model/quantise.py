"""Rewrites a graph's MLPs to 8 bits.

ONNX Runtime's own quantiser gives matrix products, which write 32-bit sums and convert them in a second pass. Its 1 x 1
convolution does the same work, with the conversion and the ReLU, without leaving the registers.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir
import onnx_ir.passes.common

from cubeplan.spatial import Array

_CONTRIB = "com.microsoft"
_HEADROOM = 1.4  # For states beyond the examples. Still larger values are clipped.
_LEAST_RANGE = 0.2  # Of the layer's largest, since a unit that was quiet in the examples may not stay so.
_FINE_LEVELS = 16  # Between two coarse levels of an MLP's input.
_NARROW_INPUT = 64  # Two bytes for each of more inputs than this take as long as the exact product.
_ONE, _UNSIGNED, _SIGNED = np.float32(1), np.uint8(0), np.uint8(128)


class _Bytes(NamedTuple):
    """A tensor whose values are `(byte - zero) * steps`. The next layer's weights absorb the steps."""

    name: str
    zero: np.uint8
    steps: Array  # One for each column.


def quantise_graph(graph: onnx.ModelProto, largest_inputs: dict[str, Array]) -> onnx.ModelProto:
    """`largest_inputs` sets the ranges of each layer that it names by its weight."""
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.graph.initializer}
    layers = [node for node in graph.graph.node if node.op_type == "Gemm" and node.input[1] in largest_inputs]
    ranges = {node.input[0]: _ranges(largest_inputs[node.input[1]]) for node in layers}
    relus = [node for node in graph.graph.node if node.op_type == "Relu" and node.output[0] in ranges]
    rectified = {node.input[0]: node.output[0] for node in relus}

    result, as_bytes = copy.deepcopy(graph), dict[str, _Bytes]()
    writer = _Writer(result.graph)
    for node in graph.graph.node:
        source, output = node.input[0] if node.input else "", node.output[0]
        if node in relus:  # Clipping to the bytes' range does its work.
            as_bytes[output] = as_bytes.get(output) or writer.unsigned(source, ranges[output] / 255)
            continue
        first = source not in rectified.values()  # An MLP's inputs need more than 256 levels.
        if node not in layers or (first and (output not in rectified or len(ranges[source]) > _NARROW_INPUT)):
            writer.keep(node)
            continue
        weight = tensors[node.input[1]]
        bias = tensors[node.input[2]] if node.input[2:] else np.zeros(weight.shape[1])  # The exporter drops zeros.
        if first:
            as_bytes[source] = as_bytes.get(source) or writer.coarse_and_fine(source, ranges[source] / 127)
            weight = np.resize(weight, (len(as_bytes[source].steps), len(bias)))
        if following := rectified.get(output):
            as_bytes[following] = writer.hidden_layer(as_bytes[source], weight, bias, ranges[following] / 255)
        else:
            writer.last_layer(as_bytes[source], weight, bias, output)

    result.opset_import.append(onnx.helper.make_opsetid(_CONTRIB, 1))
    return onnx_ir.to_proto(onnx_ir.passes.common.RemoveUnusedNodesPass()(onnx_ir.from_proto(result)).model)


def _ranges(largest: Array) -> Array:
    return (_HEADROOM * largest.clip(min=_LEAST_RANGE * largest.max() + 1e-6)).astype(np.float32)


class _Writer:
    """Writes a graph's nodes anew."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        del graph.node[:]

    def keep(self, node: onnx.NodeProto) -> None:
        self._graph.node.append(node)

    def unsigned(self, values: str, steps: Array) -> _Bytes:
        levels = self._add("Mul", values, 1 / steps)
        return _Bytes(self._add("QuantizeLinear", levels, _ONE, _UNSIGNED), _UNSIGNED, steps)

    def coarse_and_fine(self, values: str, steps: Array) -> _Bytes:
        """The values, rounded, and then what the rounding left over. The fast kernel wants its columns in fours."""
        levels = self._add("Mul", values, 1 / steps)
        coarse = self._add("QuantizeLinear", levels, _ONE, _SIGNED)
        rest = self._add("Sub", levels, self._add("DequantizeLinear", coarse, _ONE, _SIGNED))
        parts = [coarse, self._add("QuantizeLinear", rest, _ONE / _FINE_LEVELS, _SIGNED)]
        padding = np.zeros(2 * (len(steps) % 2), np.float32)
        if len(padding):
            parts.append(self._add("Slice", coarse, [0], [len(padding)], [1]))
        return _Bytes(self._add("Concat", *parts, axis=1), _SIGNED, np.hstack([steps, steps / _FINE_LEVELS, padding]))

    def hidden_layer(self, inputs: _Bytes, weight: Array, bias: Array, next_steps: Array) -> _Bytes:
        levels, steps, bias_levels = _in_levels(weight * inputs.steps[:, None], bias)
        pixels = self._add("Reshape", inputs.name, [1, -1, 1, len(weight)]), _ONE, inputs.zero
        kernel = levels.T[..., None, None], steps / next_steps, np.int8(0)
        outputs = self._add(
            "QLinearConv", *pixels, *kernel, _ONE, _UNSIGNED, bias_levels, domain=_CONTRIB, channels_last=1
        )
        return _Bytes(self._add("Reshape", outputs, [-1, len(bias)]), _UNSIGNED, next_steps)

    def last_layer(self, inputs: _Bytes, weight: Array, bias: Array, output: str) -> None:
        levels, steps, bias_levels = _in_levels(weight * inputs.steps[:, None], bias)
        kernel = levels, steps, np.zeros(len(bias), np.int8)
        self._add("QGemm", inputs.name, _ONE, inputs.zero, *kernel, bias_levels, output=output, domain=_CONTRIB)

    def _add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Inputs are names or constants."""
        output = output or f"int8.{len(self._graph.node)}"
        names = [item if isinstance(item, str) else f"{output}.{index}" for index, item in enumerate(inputs)]
        for name, item in zip(names, inputs, strict=True):
            if not isinstance(item, str):
                self._graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(item), name))
        self.keep(onnx.helper.make_node(operator, names, [output], **attributes))
        return output


def _in_levels(weight: Array, bias: Array) -> tuple[Array, Array, Array]:
    """The weight in 8 bits, its step for each output, and the bias in 32 bits of the same steps."""
    steps = (np.abs(weight).max(0) / 127).clip(min=np.abs(bias) / 2**30 + 1e-20).astype(np.float32)
    return (weight / steps).round().astype(np.int8), steps, (bias / steps).round().astype(np.int32)
