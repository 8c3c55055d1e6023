"""Builds a ModernBERT's ONNX graph, with 8-bit weights, from its tensors.

The graph takes one text: `tokens`, its token embeddings, and `local_mask`, which local layers add
to their attention scores. It gives `pooled`, the vector before normalization.

A few outlier activations would use up the quantization range, so they are spread by rotations that
leave the products unchanged (QuaRot, Ashkboos et al. 2024). The residual stream is centred and
rotated throughout, which is folded into the weights that read and write it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from afterword.embedding.architecture import Architecture
from afterword.embedding.weights import Floats, SafetensorsFile

_CONTRIB = "com.microsoft"
_HADAMARD_BLOCK = 32
_LEVELS = 127
# A rotated, normalized state is close to a standard normal, so one range suits every token.
_NORMALIZED_RANGE = 4.6


def build_graph(shape: Architecture, weights: SafetensorsFile, max_tokens: int) -> bytes:
    """Return the serialized ONNX graph, for texts of up to `max_tokens`."""
    return _Builder(shape, weights, max_tokens).build()


class _Affine(NamedTuple):
    """The map `x @ matrix + bias`."""

    matrix: Floats
    bias: Floats

    def then(self, other: "_Affine") -> "_Affine":
        return _Affine(self.matrix @ other.matrix, self.bias @ other.matrix + other.bias)

    def split(self, count: int) -> list["_Affine"]:
        return list(map(_Affine, np.hsplit(self.matrix, count), np.split(self.bias, count)))


class _Builder:
    """Each method adds nodes and returns the name of their result."""

    def __init__(self, shape: Architecture, weights: SafetensorsFile, max_tokens: int) -> None:
        self._shape = shape
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._zero = self._integers(0)
        self._ones = self._constant(np.ones(shape.width, np.float32))
        self._zero_point = self._constant(np.array(_LEVELS + 1, np.uint8))
        self._normalized_step = self._scalar(_NORMALIZED_RANGE / _LEVELS)
        self._peak_step = self._scalar(1 / _LEVELS)
        rotation = _random_rotation(shape.width)
        self._into_stream = _linear_map(rotation - rotation.mean(axis=0))
        self._out_of_stream = _linear_map(rotation.T)
        self._rope_tables = {
            local: self._rope_table(shape.local_theta if local else shape.global_theta, max_tokens)
            for local in sorted(set(shape.local_layers))
        }

    def build(self) -> bytes:
        shape = self._shape
        # The first layer has no norm of its own, and reads that of the embeddings.
        first = self._float_product("tokens", self._into_stream)
        reading = self._reading("embeddings.norm")
        state = self._float_product(self._rms_norm(first), reading.then(self._into_stream))
        for index, local in enumerate(shape.local_layers):
            layer = f"layers.{index}"
            source = self._normalized(state if index else first)
            if index:
                reading = self._reading(f"{layer}.attn_norm")
            # Nothing reads the other tokens after the last attention.
            is_pooled = shape.pooling == "cls" and index == len(shape.local_layers) - 1
            mixed = self._attention(source, reading, f"{layer}.attn", local, first_only=is_pooled)
            state = self._node("Add", self._first(state, 1) if is_pooled else state, mixed)
            state = self._node("Add", state, self._mlp(state, layer))
        state = self._node("ReduceMean", self._rms_norm(state), self._integers(1), keepdims=0)
        pooled = self._float_product(state, self._reading("final_norm"))
        self._nodes.append(helper.make_node("Identity", [pooled], ["pooled"]))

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

    def _attention(
        self, source: str, reading: _Affine, name: str, local: bool, *, first_only: bool
    ) -> str:
        width, heads = self._shape.width, self._shape.heads
        to_query, to_key, to_value = reading.then(
            self._layer(f"{name}.Wqkv", width, 3 * width)
        ).split(3)
        # Attention averages each head's values, so a rotation within the head passes through it.
        rotation = _linear_map(_block_hadamard(width, width // heads))
        query, key, value = (
            self._integer_product(rows, self._normalized_step, weights)
            for rows, weights in (
                (self._first(source, 1) if first_only else source, to_query),
                (source, to_key),
                (source, to_value.then(rotation)),
            )
        )
        query, key = (
            self._node(
                "RotaryEmbedding", part, self._zero, *self._rope_tables[local], domain=_CONTRIB
            )
            for part in (query, key)
        )
        mask = (
            ("", "", self._first("local_mask", 2) if first_only else "local_mask") if local else ()
        )
        mixed = self._node(
            "MultiHeadAttention", query, key, value, *mask, domain=_CONTRIB, num_heads=heads
        )
        return self._output(mixed, rotation.then(self._layer(f"{name}.Wo", width, width)))

    def _mlp(self, state: str, layer: str) -> str:
        width, inner = self._shape.width, self._shape.inner_width
        source, reading = self._normalized(state), self._reading(f"{layer}.mlp_norm")
        signal, gate = (
            self._integer_product(source, self._normalized_step, weights)
            for weights in reading.then(self._layer(f"{layer}.mlp.Wi", width, 2 * inner)).split(2)
        )
        if self._shape.activation == "silu":
            # QuickGelu is x * sigmoid(alpha * x), so this is SiLU in one pass.
            active = self._node("QuickGelu", signal, domain=_CONTRIB, alpha=1.0)
        else:
            active = self._node("Gelu", signal)
        # The only rotation that costs time, as the activation lies between it and any weights.
        block = _hadamard(math.gcd(inner, _HADAMARD_BLOCK))
        state = self._node(
            "Reshape", self._node("Mul", active, gate), self._integers(-1, len(block))
        )
        state = self._node("MatMul", state, self._constant(block))
        state = self._node("Reshape", state, self._integers(1, -1, inner))
        rotation = _linear_map(_block_hadamard(inner, inner))
        return self._output(state, rotation.then(self._layer(f"{layer}.mlp.Wo", inner, width)))

    def _output(self, state: str, weights: _Affine) -> str:
        """A layer's output into the stream, with one input scale for each token."""
        weights = weights.then(self._into_stream)
        peak = self._node("ReduceMax", self._node("Abs", state), self._integers(2))
        # A peak of zero gives arbitrary integers, whose product is multiplied by that zero.
        levels = self._node(
            "QuantizeLinear", self._node("Div", state, peak), self._peak_step, self._zero_point
        )
        product = self._integer_product(levels, self._peak_step, _linear_map(weights.matrix))
        return self._with_bias(self._node("Mul", product, peak), weights)

    def _normalized(self, state: str) -> str:
        """The stream after a layer's norm, quantized. `_reading` has the rest of that norm."""
        return self._node(
            "QuantizeLinear", self._rms_norm(state), self._normalized_step, self._zero_point
        )

    def _rms_norm(self, state: str) -> str:
        # A layer norm, since the stream is centred.
        epsilon = self._shape.epsilon
        return self._node("SimplifiedLayerNormalization", state, self._ones, epsilon=epsilon)

    def _integer_product(self, levels: str, step: str, weights: _Affine) -> str:
        """Multiply by int8 weights, with one scale for each output channel."""
        # Without VNNI, x86 adds the products of two adjacent inputs in 16 bits. That cannot
        # overflow if the sum of their weights is within the range of one.
        pairs = np.add.reduceat(weights.matrix, np.arange(0, len(weights.matrix), 2))
        peaks = np.abs(np.vstack([weights.matrix, pairs])).max(axis=0)
        scales = np.where(peaks > 0, peaks / _LEVELS, 1).astype(np.float32)
        quantized = self._constant(np.rint(weights.matrix / scales).astype(np.int8))
        operands = levels, quantized, step, self._constant(scales), self._zero_point
        return self._with_bias(
            self._node("MatMulIntegerToFloat", *operands, domain=_CONTRIB), weights
        )

    def _float_product(self, state: str, weights: _Affine) -> str:
        return self._with_bias(self._node("MatMul", state, self._constant(weights.matrix)), weights)

    def _with_bias(self, state: str, weights: _Affine) -> str:
        return (
            self._node("Add", state, self._constant(weights.bias)) if weights.bias.any() else state
        )

    def _first(self, state: str, axis: int) -> str:
        return self._node("Gather", state, self._zero, axis=axis)

    def _reading(self, norm: str) -> _Affine:
        """The map from the normalized stream to the output of the model's `norm`."""
        return self._out_of_stream.then(self._norm_scaling(norm))

    def _norm_scaling(self, name: str) -> _Affine:
        width = self._shape.width
        return _Affine(
            np.diag(self._weights.floats(f"{name}.weight", width)), self._bias(name, width)
        )

    def _layer(self, name: str, inputs: int, outputs: int) -> _Affine:
        matrix = self._weights.floats(f"{name}.weight", outputs, inputs)
        return _Affine(matrix.T, self._bias(name, outputs))

    def _bias(self, name: str, size: int) -> Floats:
        if f"{name}.bias" not in self._weights:
            return np.zeros(size, np.float32)
        return self._weights.floats(f"{name}.bias", size)

    def _rope_table(self, theta: float, max_tokens: int) -> list[str]:
        head_width = self._shape.width // self._shape.heads
        frequencies = theta ** -(np.arange(0, head_width, 2) / head_width)
        angles = np.outer(np.arange(max_tokens), frequencies)
        return [self._constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        result = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def _scalar(self, value: float) -> str:
        return self._constant(np.array(value, np.float32))

    def _integers(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name


def _linear_map(matrix: Floats) -> _Affine:
    return _Affine(matrix, np.zeros(matrix.shape[1], np.float32))


def _random_rotation(size: int) -> Floats:
    """An orthogonal matrix that mixes all dimensions. Any such matrix gives the same products."""
    gaussian = np.random.default_rng(0).standard_normal((size, size))
    return np.asarray(np.linalg.qr(gaussian).Q, np.float32)


def _block_hadamard(size: int, span: int) -> Floats:
    """Hadamard blocks on a diagonal, none across a multiple of `span`. It is its own inverse."""
    block = _hadamard(math.gcd(span, _HADAMARD_BLOCK))
    return np.asarray(np.kron(np.eye(size // len(block)), block), np.float32)


def _hadamard(size: int) -> NDArray[np.float32]:
    """A normalized Hadamard matrix, which is orthogonal. `size` is a power of two."""
    indices = np.arange(size)
    signs = (-1.0) ** np.bitwise_count(indices[:, None] & indices)
    return np.asarray(signs / math.sqrt(size), np.float32)


def _tensor_info(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
