"""Folds an inference BatchNormalization into the weights of the convolution before it."""

from dataclasses import replace

import numpy as np

from rocm_ep._compiler.simplify.editor import Editor, is_a
from rocm_ep._graph.model import Array, Node

_HALF = np.finfo(np.float16)


def fold_batch_norm(editor: Editor, node: Node) -> None:
    if not is_a(node, "BatchNormalization") or node.attributes.get("training_mode") or any(node.outputs[1:]):
        return
    conv = editor.producer(node.inputs[0], "Conv")
    if conv is None or editor.sole_reader(node.inputs[0]) is not node:
        return
    weights = editor.constant(conv.inputs[1])
    vectors = [editor.constant(name) for name in (*node.inputs[1:], *conv.inputs[2:]) if name]
    if weights is None or any(vector is None or vector.shape != weights.shape[:1] for vector in vectors):
        return
    scale, shift, mean, variance, *bias = (np.asarray(vector, np.float64) for vector in vectors)
    with np.errstate(all="ignore"):
        gain = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        offsets = ((sum(bias) - mean) * gain + shift).astype(weights.dtype)
        if not (np.isfinite(offsets).all() and _stay_in_range(weights, gain, scale)):
            return
        gains = gain.astype(np.result_type(np.float32, weights.dtype)).reshape(-1, *[1] * (weights.ndim - 1))
        folded = (weights * gains).astype(weights.dtype, copy=False)
    names = (editor.new_constant(node.outputs[0], array) for array in (folded, offsets))
    editor.replace(node, replace(conv, inputs=(conv.inputs[0], *names), outputs=node.outputs[:1]))


def _stay_in_range(weights: Array, gain: Array, scale: Array) -> bool:
    """In float16's, to which `fp16_enable` may round any weights. `scale` is the size of each channel's output."""
    axes = tuple(range(1, weights.ndim))
    before = np.maximum(weights.max(axes, initial=0), -weights.min(axes, initial=0)).astype(np.float64)
    after = before * abs(gain)
    # A subnormal filter loses digits, which matters unless training has switched its channel off.
    error = np.minimum(float(_HALF.smallest_subnormal) / after, 1) * abs(scale)
    underflows = (before >= _HALF.smallest_normal) & (error > float(_HALF.eps) * abs(scale).max(initial=0))
    return bool((after <= _HALF.max).all() and not underflows.any())
