"""Folds a Resize that repeats each pixel into the convolution after it.

Taps that fall on copies of one pixel are added up in advance, which makes the pair a ConvTranspose. For a doubling
before a 3x3 filter, that leaves 4 multiplications of 9, and the large image is never stored.
"""

import itertools
import math

import numpy as np

from rocm_ep._compiler.operators.resampling import repeats_elements
from rocm_ep._compiler.simplify.editor import Editor, is_a, like
from rocm_ep._graph.model import Node

_LEAST_GAIN = 2.0  # Winograd's algorithm gives a plain convolution that much
_LARGEST_SCALE = 4  # the weights grow with it


def fold_upsampling(editor: Editor, node: Node) -> None:
    resize = editor.producer(node.inputs[0], "Resize") if is_a(node, "Conv") else None
    if resize is None or (weights := editor.constant(node.inputs[1])) is None or not _is_plain(node):
        return
    scales, kernel = _whole_scales(editor, resize), weights.shape[2:]
    pads = node.attributes.get("pads") or [0] * 2 * len(kernel)
    if scales is None or scales[:2] != [1, 1] or not len(scales) - 2 == len(kernel) == len(pads) / 2:
        return
    scales, cropped = scales[2:], [taps - 1 - pad for taps, pad in zip(kernel * 2, pads, strict=True)]
    wider = [taps + scale - 1 for taps, scale in zip(kernel, scales, strict=True)]
    remaining = math.prod(-(-taps // scale) for taps, scale in zip(wider, scales, strict=True))
    is_declared = list(node.attributes.get("kernel_shape") or kernel) == list(kernel)
    if not is_declared or min(*cropped, *pads) < 0 or math.prod(kernel) <= _LEAST_GAIN * remaining:
        return

    mirrored = np.flip(weights, tuple(range(2, weights.ndim))).swapaxes(0, 1)
    summed = np.zeros((*mirrored.shape[:2], *wider), np.result_type(np.float32, weights.dtype))
    with np.errstate(all="ignore"):
        for shifts in itertools.product(*map(range, scales)):
            window = [slice(shift, shift + taps) for shift, taps in zip((0, 0, *shifts), mirrored.shape, strict=True)]
            summed[tuple(window)] += mirrored
    if not abs(summed).max(initial=0) <= np.finfo(np.float16).max:  # `fp16_enable` may round any weights
        return
    inputs = (resize.inputs[0], editor.new_constant(node.inputs[1], summed.astype(weights.dtype)), *node.inputs[2:])
    editor.replace(node, like(node, "ConvTranspose", inputs, attributes={"strides": scales, "pads": cropped}))


def _is_plain(conv: Node) -> bool:
    steps = (
        *conv.attributes.get("strides", ()),
        *conv.attributes.get("dilations", ()),
        conv.attributes.get("group", 1),
    )
    return set(steps) == {1} and conv.attributes.get("auto_pad", "NOTSET") == "NOTSET"


def _whole_scales(editor: Editor, resize: Node) -> list[int] | None:
    """If it repeats each element that many times along each axis."""
    attributes = resize.attributes
    scales = editor.constant(resize.inputs[2]) if len(resize.inputs) > 2 and not any(resize.inputs[3:]) else None
    transformation = attributes.get("coordinate_transformation_mode", "half_pixel")
    repeats = repeats_elements(transformation, attributes.get("nearest_mode", "round_prefer_floor"))
    if scales is None or not repeats or attributes.get("mode", "nearest") != "nearest" or "axes" in attributes:
        return None
    is_whole = scales.ndim == 1 and np.isin(scales, range(1, _LARGEST_SCALE + 1)).all()
    return [int(scale) for scale in scales] if is_whole else None
