"""Decoders with seeded random weights, written straight in ONNX in the form that their usual exporters give them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.generation import cache_names

_MICROSOFT = "com.microsoft"
_BLOCK = 32  # weights that share a scale
_CODE_SPREAD = 4.6  # the root mean square of a 4-bit code less its zero point
_BRANCH_GAIN = 0.3  # of what is added to the residual stream, so that rounding errors do not grow from layer to layer


class _Writer:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self._graph = onnx.GraphProto(name="decoder")

    def input(self, name: str, shape: Sequence[int | str], element_type: int = TensorProto.FLOAT16) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def noise(self, *shape: int, spread: float = 1.0, mean: float = 0.0) -> Array:
        return (self.random.standard_normal(shape, np.float32) * spread + mean).astype(np.float16)

    def node(self, op_type: str, *inputs: Any, outputs: Sequence[str | None] = (None,), **attributes: Any) -> list[str]:
        """An input that is no name becomes a constant, and an output that is None gets a new name."""
        place = len(self._graph.node)
        names = [f"{op_type}{place}.{i}" if name is None else name for i, name in enumerate(outputs)]
        reads = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._graph.node.append(helper.make_node(op_type, reads, names, f"{op_type}{place}", **attributes))
        return names

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        return self.node(op_type, *inputs, **attributes)[0]

    def constant(self, value: Any) -> str:
        name = f"weight{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def model(self, vocabulary: int, presents: Sequence[str]) -> onnx.ModelProto:
        shapes: dict[str, Any] = {"logits": ["batch", "new", vocabulary], **dict.fromkeys(presents)}
        self._graph.output.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT16, s) for n, s in shapes.items())
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_MICROSOFT, 1)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10)


def llama_int4(
    *, layers: int, hidden: int, heads: int, key_heads: int, inner: int, vocabulary: int, positions: int
) -> onnx.ModelProto:
    """As onnxruntime-genai's builder writes it, with 4-bit weights. Past and present may share a buffer."""
    w, size, (pasts, presents) = _Writer(), hidden // heads, cache_names(layers)

    def project(x: str, depth: int, width: int, gain: float = 1.0, name: str | None = None) -> str:
        codes = w.random.integers(0, 256, (width, depth // _BLOCK, _BLOCK // 2), np.uint8)
        scales = w.noise(width * depth // _BLOCK, spread=gain / _CODE_SPREAD / depth**0.5)
        sizes = {"K": depth, "N": width, "bits": 4, "block_size": _BLOCK}
        return w("MatMulNBits", x, codes, scales, outputs=[name], domain=_MICROSOFT, **sizes)

    def add_and_normalise(stream: str, branch: str) -> tuple[str, str]:
        given, outputs = (stream, branch, w.noise(hidden, spread=0.1, mean=1)), (None, "", "", None)
        x, *_, total = w.node("SkipSimplifiedLayerNormalization", *given, outputs=outputs, domain=_MICROSOFT)
        return x, total

    ids = w.input("input_ids", ["batch", "new"], TensorProto.INT64)
    mask = w.input("attention_mask", ["batch", "total"], TensorProto.INT64)
    last = w("Cast", w("Sub", w("ReduceSum", mask, [1]), 1), to=TensorProto.INT32)
    length = w("Cast", w("Gather", w("Shape", mask), 1), to=TensorProto.INT32)
    angles = np.outer(np.arange(positions), 500_000.0 ** -(np.arange(0, size, 2) / size))
    tables = [w.constant(function(angles).astype(np.float16)) for function in (np.cos, np.sin)]
    stream = w("Gather", w.noise(vocabulary, hidden), ids)
    x = w("SimplifiedLayerNormalization", stream, w.noise(hidden, spread=0.1, mean=1), axis=-1)
    for pair in (slice(first, first + 2) for first in range(0, len(pasts), 2)):
        cache = [w.input(name, ["batch", key_heads, "past", size]) for name in pasts[pair]]
        attended = w(
            "GroupQueryAttention",
            *(project(x, hidden, hidden + 2 * key_heads * size), "", "", *cache, last, length, *tables),
            outputs=[None, *presents[pair]],
            domain=_MICROSOFT,
            num_heads=heads,
            kv_num_heads=key_heads,
            do_rotary=1,
        )
        x, stream = add_and_normalise(stream, project(attended, hidden, hidden, _BRANCH_GAIN))
        gate, up = project(x, hidden, inner), project(x, hidden, inner)
        gated = w("Mul", w("Mul", gate, w("Sigmoid", gate)), up)
        x, stream = add_and_normalise(stream, project(gated, inner, hidden, _BRANCH_GAIN))
    project(x, hidden, vocabulary, name="logits")
    return w.model(vocabulary, presents)


def whisper_decoder(
    *, layers: int, hidden: int, heads: int, inner: int, vocabulary: int, positions: int, frames: int
) -> onnx.ModelProto:
    """In plain operators, as optimum exports it: its own cache grows by Concat, and the encoder's is given."""
    w, size, (pasts, presents) = _Writer(), hidden // heads, cache_names(layers)

    def dense(x: str, depth: int = hidden, width: int = hidden, gain: float = 1.0, *, biased: bool = True) -> str:
        y = w("MatMul", x, w.noise(depth, width, spread=gain / depth**0.5))
        return w("Add", y, w.noise(width, spread=0.02)) if biased else y

    def normalise(x: str) -> str:
        return w("LayerNormalization", x, w.noise(hidden, spread=0.1, mean=1), w.noise(hidden, spread=0.02))

    def in_heads(x: str) -> str:
        return w("Transpose", w("Reshape", x, [0, 0, heads, size]), perm=[0, 2, 1, 3])

    def ask(x: str) -> str:
        return in_heads(w("Mul", dense(x), np.float16(size**-0.5)))

    def attend(queries: str, keys: str, values: str, mask: str | None) -> str:
        scores = w("MatMul", queries, w("Transpose", keys, perm=[0, 1, 3, 2]))
        y = w("MatMul", w("Softmax", scores if mask is None else w("Add", scores, mask), axis=-1), values)
        return dense(w("Reshape", w("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, hidden]), gain=_BRANCH_GAIN)

    ids, places = (w.input(name, ["batch", "new"], TensorProto.INT64) for name in ("input_ids", "position_ids"))
    counts = w("CumSum", w.input("attention_mask", ["batch", "total"], TensorProto.INT64), 1)
    is_ahead = w("Greater", w("Unsqueeze", w("Sub", counts, 1), [1, 2]), w("Unsqueeze", places, [1, 3]))
    causal = w("Where", is_ahead, np.finfo(np.float16).min, np.float16(0))
    stream = w("Add", w("Gather", w.noise(vocabulary, hidden), ids), w("Gather", w.noise(positions, hidden), places))
    for layer in range(layers):
        x = normalise(stream)
        queries, cache = ask(x), []
        for part in (2 * layer, 2 * layer + 1):
            past, new = w.input(pasts[part], ["batch", heads, "past", size]), in_heads(dense(x, biased=bool(part % 2)))
            cache.append(w("Concat", past, new, axis=2, outputs=[presents[part]]))
        stream = w("Add", stream, attend(queries, cache[0], cache[1], causal))
        keys, values = (w.input(name, ["batch", heads, frames, size]) for name in _encoder_names(layer))
        stream = w("Add", stream, attend(ask(normalise(stream)), keys, values, None))
        wide = w("Gelu", dense(normalise(stream), hidden, inner))
        stream = w("Add", stream, dense(wide, inner, hidden, _BRANCH_GAIN))
    w("MatMul", normalise(stream), w.noise(hidden, vocabulary, spread=hidden**-0.5), outputs=["logits"])
    return w.model(vocabulary, presents)


def encoder_cache(config: Mapping[str, int]) -> dict[str, Array]:
    """Seeded keys and values of an encoder's frames, if the decoder has any."""
    if "frames" not in config:
        return {}
    w, shape = _Writer(), (1, config["heads"], config["frames"], config["hidden"] // config["heads"])
    return {name: w.noise(*shape) for layer in range(config["layers"]) for name in _encoder_names(layer)}


def _encoder_names(layer: int) -> tuple[str, str]:
    return f"encoder.{layer}.key", f"encoder.{layer}.value"


DECODERS: dict[str, Callable[..., onnx.ModelProto]] = {"llama_int4": llama_int4, "whisper_decoder": whisper_decoder}
