"""Builds a ModernBERT's ONNX graph, with 8-bit weights, from its tensors.

The graph takes one text: `tokens`, its token embeddings, and `local_mask`, which local layers add
to their attention scores. It gives `pooled`, the vector before normalization.
"""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from afterword.embedding.architecture import Architecture
from afterword.embedding.weights import SafetensorsFile

_CONTRIB = "com.microsoft"
_HADAMARD_BLOCK = 128
_WEIGHT_LEVELS = 127
# Seven bits: without VNNI, x86 sums pairs of products in 16 bits, which 8-bit inputs overflow.
_INPUT_LEVELS = 63


def build_graph(shape: Architecture, weights: SafetensorsFile, max_tokens: int) -> bytes:
    """Return the serialized ONNX graph, for texts of up to `max_tokens`."""
    return _Builder(shape, weights, max_tokens).build()


class _Builder:
    """Each method adds nodes and returns the name of their result."""

    def __init__(self, shape: Architecture, weights: SafetensorsFile, max_tokens: int) -> None:
        self._shape = shape
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._zero = self._integers(0)
        self._rope_tables = {
            local: self._rope_table(shape.local_theta if local else shape.global_theta, max_tokens)
            for local in sorted(set(shape.local_layers))
        }

    def build(self) -> bytes:
        shape = self._shape
        state = self._norm("tokens", "embeddings.norm")
        for index, local in enumerate(shape.local_layers):
            layer = f"layers.{index}"
            # The first layer's input has just been normalized.
            normed = self._norm(state, f"{layer}.attn_norm") if index else state
            state = self._node("Add", state, self._attention(normed, f"{layer}.attn", local))
            if shape.pooling == "cls" and index == len(shape.local_layers) - 1:
                # Nothing reads the other tokens from here on.
                state = self._node("Gather", state, self._zero, axis=1)
            normed = self._norm(state, f"{layer}.mlp_norm")
            state = self._node("Add", state, self._mlp(normed, f"{layer}.mlp"))
        state = self._norm(state, "final_norm")
        axis = self._integers(1)
        self._nodes.append(helper.make_node("ReduceMean", [state, axis], ["pooled"], keepdims=0))

        inputs = [
            _tensor_info("tokens", 1, "n", shape.width),
            _tensor_info("local_mask", 1, 1, "n", "n"),
        ]
        outputs = [_tensor_info("pooled", 1, shape.width)]
        graph = helper.make_graph(self._nodes, "modernbert", inputs, outputs, self._constants)
        # Fixed versions: onnx's defaults can be newer than the installed onnxruntime reads.
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        return bytes(model.SerializeToString())

    def _attention(self, state: str, name: str, local: bool) -> str:
        width, heads = self._shape.width, self._shape.heads
        query, key, value = self._split(self._linear(state, f"{name}.Wqkv", width, 3 * width), 3)
        query, key = (
            self._node(
                "RotaryEmbedding", part, self._zero, *self._rope_tables[local], domain=_CONTRIB
            )
            for part in (query, key)
        )
        mask = ("", "", "local_mask") if local else ()
        mixed = self._node(
            "MultiHeadAttention", query, key, value, *mask, domain=_CONTRIB, num_heads=heads
        )
        return self._linear(mixed, f"{name}.Wo", width, width)

    def _mlp(self, state: str, name: str) -> str:
        width, inner = self._shape.width, self._shape.inner_width
        signal, gate = self._split(self._linear(state, f"{name}.Wi", width, 2 * inner), 2)
        if self._shape.activation == "silu":
            # QuickGelu is x * sigmoid(alpha * x), so this is SiLU in one pass.
            active = self._node("QuickGelu", signal, domain=_CONTRIB, alpha=1.0)
        else:
            active = self._node("Gelu", signal)
        return self._linear(self._node("Mul", active, gate), f"{name}.Wo", inner, width)

    def _linear(self, state: str, name: str, inputs: int, outputs: int) -> str:
        """An int8 linear layer, with one scale for each token and one for each output channel.

        A few outlier activations would use up the quantization range. So inputs and weights are
        first rotated by the same Hadamard matrix, which leaves their product unchanged.
        """
        rotation = _hadamard(math.gcd(inputs, _HADAMARD_BLOCK))
        matrix = self._weights.floats(f"{name}.weight", outputs, inputs)
        matrix = (matrix.reshape(-1, len(rotation)) @ rotation).reshape(outputs, inputs)
        peaks = np.abs(matrix).max(axis=1)
        scales = np.where(peaks > 0, peaks / _WEIGHT_LEVELS, 1).astype(np.float32)
        quantized = np.rint(matrix.T / scales).astype(np.int8)

        state = self._node("Reshape", state, self._integers(-1, len(rotation)))
        state = self._node("MatMul", state, self._constant(rotation))
        state = self._node("Reshape", state, self._integers(1, -1, inputs))
        peak = self._node("ReduceMax", self._node("Abs", state), self._integers(2))
        peak = self._node("Max", peak, self._constant(np.array(1e-20, np.float32)))
        input_scale = self._constant(np.array(1 / _INPUT_LEVELS, np.float32))
        zero_point = self._constant(np.array(_INPUT_LEVELS + 1, np.uint8))
        state = self._node(
            "QuantizeLinear", self._node("Div", state, peak), input_scale, zero_point
        )
        operands = state, self._constant(quantized), input_scale, self._constant(scales), zero_point
        product = self._node("MatMulIntegerToFloat", *operands, domain=_CONTRIB)
        product = self._node("Mul", product, peak)
        bias = self._bias(name, outputs)
        return self._node("Add", product, *bias) if bias else product

    def _norm(self, state: str, name: str) -> str:
        width, epsilon = self._shape.width, self._shape.epsilon
        scale = self._constant(self._weights.floats(f"{name}.weight", width))
        bias = self._bias(name, width)
        return self._node("LayerNormalization", state, scale, *bias, epsilon=epsilon)

    def _bias(self, name: str, size: int) -> list[str]:
        if f"{name}.bias" not in self._weights:
            return []
        return [self._constant(self._weights.floats(f"{name}.bias", size))]

    def _rope_table(self, theta: float, max_tokens: int) -> list[str]:
        head_width = self._shape.width // self._shape.heads
        frequencies = theta ** -(np.arange(0, head_width, 2) / head_width)
        angles = np.outer(np.arange(max_tokens), frequencies)
        return [self._constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def _split(self, state: str, count: int) -> list[str]:
        parts = [f"n{len(self._nodes)}.{part}" for part in range(count)]
        self._nodes.append(helper.make_node("Split", [state], parts, axis=2, num_outputs=count))
        return parts

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        result = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def _integers(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name


def _hadamard(size: int) -> NDArray[np.float32]:
    """A normalized Hadamard matrix, which is orthogonal. `size` is a power of two."""
    indices = np.arange(size)
    signs = (-1.0) ** np.bitwise_count(indices[:, None] & indices)
    return np.asarray(signs / math.sqrt(size), np.float32)


def _tensor_info(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
