"""Folds an inference BatchNormalization into the weights of the convolution before it."""

from dataclasses import replace

import numpy as np

from rocm_ep._compiler.simplify.editor import Editor, is_a
from rocm_ep._graph.model import Node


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
        gains = gain.astype(np.result_type(np.float32, weights.dtype)).reshape(-1, *[1] * (weights.ndim - 1))
        folded = [array.astype(weights.dtype) for array in (weights * gains, (sum(bias) - mean) * gain + shift)]
    if all(np.isfinite(array).all() for array in folded):
        names = (editor.new_constant(node.outputs[0], array) for array in folded)
        editor.replace(node, replace(conv, inputs=(conv.inputs[0], *names), outputs=node.outputs[:1]))
