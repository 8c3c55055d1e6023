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
from afterword.embedding.weights import Weights

_CONTRIB = "com.microsoft"
_MIXED_TOGETHER = 128
_WEIGHT_LEVELS = 127
# Seven bits, because without VNNI an x86 adds two products in 16 bits, which eight would overflow.
_INPUT_LEVELS = 63


def build_graph(shape: Architecture, weights: Weights, max_tokens: int) -> bytes:
    """The serialized graph, for texts of up to `max_tokens`."""
    return _Builder(shape, weights, max_tokens).build()


class _Builder:
    """Each method adds nodes and returns the name of their result."""

    def __init__(self, shape: Architecture, weights: Weights, max_tokens: int) -> None:
        self._shape = shape
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._zero = self._integers(0)
        self._rotations = {
            local: self._rotation(shape.local_theta if local else shape.global_theta, max_tokens)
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

        inputs = [_port("tokens", 1, "n", shape.width), _port("local_mask", 1, 1, "n", "n")]
        outputs = [_port("pooled", 1, shape.width)]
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
                "RotaryEmbedding", part, self._zero, *self._rotations[local], domain=_CONTRIB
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
        """In integers, with one scale for each token and one for each output.

        A few inputs are far larger than the rest and would leave them no levels. So both sides
        are first mixed by the same orthogonal matrix, which leaves their product as it is.
        """
        mixer = _hadamard(math.gcd(inputs, _MIXED_TOGETHER))
        matrix = self._weights.floats(f"{name}.weight", outputs, inputs)
        matrix = (matrix.reshape(-1, len(mixer)) @ mixer).reshape(outputs, inputs)
        peaks = np.abs(matrix).max(axis=1)
        scales = np.where(peaks > 0, peaks / _WEIGHT_LEVELS, 1).astype(np.float32)
        levels = np.rint(matrix.T / scales).astype(np.int8)

        state = self._node("Reshape", state, self._integers(-1, len(mixer)))
        state = self._node("MatMul", state, self._constant(mixer))
        state = self._node("Reshape", state, self._integers(1, -1, inputs))
        peak = self._node("ReduceMax", self._node("Abs", state), self._integers(2))
        peak = self._node("Max", peak, self._constant(np.array(1e-20, np.float32)))
        step = self._constant(np.array(1 / _INPUT_LEVELS, np.float32))
        middle = self._constant(np.array(_INPUT_LEVELS + 1, np.uint8))
        state = self._node("QuantizeLinear", self._node("Div", state, peak), step, middle)
        operands = state, self._constant(levels), step, self._constant(scales), middle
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

    def _rotation(self, theta: float, max_tokens: int) -> list[str]:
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
    """An orthogonal matrix whose entries are all of one magnitude. `size` is a power of two."""
    places = np.arange(size)
    signs = (-1.0) ** np.bitwise_count(places[:, None] & places)
    return np.asarray(signs / math.sqrt(size), np.float32)


def _port(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
