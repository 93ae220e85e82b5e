"""The benchmark's networks with no PyTorch: their layers at their real sizes, each kind once, with blank weights."""

import numpy as np

from tests.support.operators import Builder

_RESNET_STAGES = ((64, 1), (128, 2), (256, 2), (512, 2))
# The expansion, the channels and the stride.
_MOBILENET_STAGES = ((1, 16, 1), (6, 24, 2), (6, 32, 2), (6, 64, 2), (6, 96, 1), (6, 160, 2), (6, 320, 1))
_TOKENS = 512  # the size of a vocabulary is an argument, and changes no kernel


class _Network(Builder):
    def __init__(self, dtype):
        super().__init__(opset=20)
        self.dtype = np.dtype(dtype).type

    def weights(self, *shape):
        """Each differs from the others, or the compiler would merge the layers that read one input."""
        return np.full(shape, 1 / (3 + len(self.constants)), self.dtype)

    def declared(self, dtype, *shape):
        """A string names a free size."""
        name = self.input(np.zeros([1 if isinstance(size, str) else size for size in shape], dtype))
        for dim, size in zip(self.inputs[-1].type.tensor_type.shape.dim, shape, strict=True):
            if isinstance(size, str):
                dim.dim_param = size
        return name

    def conv(self, x, inputs, outputs, size=1, stride=1, group=1, bias=None):
        """A new network's batch normalisation folds into the filters, and leaves no bias."""
        filters = self.weights(outputs, inputs // group, size, size)
        pads = [size // 2 if size % 2 else 0] * 4
        return self.Conv(x, filters, *([] if bias is None else [bias]), strides=[stride] * 2, pads=pads, group=group)

    def classify(self, x, channels):
        pooled = self.Reshape(self.ReduceMean(x, [2, 3]), [-1, channels])
        return self.proto(self.Gemm(pooled, self.weights(1000, channels), self.weights(1000), transB=1))

    def linear(self, x, inputs, outputs, *, bias=True):
        y = self.MatMul(x, self.weights(inputs, outputs))
        return self.Add(y, self.weights(outputs)) if bias else y

    def layer_norm(self, x, width):
        return self.LayerNormalization(x, self.weights(width), self.weights(width), epsilon=1e-12)

    def heads(self, x, count, size):
        return self.Transpose(self.Reshape(x, [0, 0, count, size]), perm=[0, 2, 1, 3])

    def attend(self, query, key, value, allowed):
        """As PyTorch exports scaled_dot_product_attention."""
        scale, zero = self.dtype(0.35), self.dtype(0)
        scores = self.MatMul(self.Mul(query, scale), self.Mul(self.Transpose(key, perm=[0, 1, 3, 2]), scale))
        if allowed:
            scores = self.Add(scores, self.Where(allowed, zero, self.dtype(-np.inf)))
        weights = self.Softmax(scores, axis=-1)
        mixed = self.MatMul(self.Where(self.IsNaN(weights), zero, weights), value)
        return self.Reshape(self.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def self_attention(self, x, width, allowed):
        parts = (self.heads(self.linear(x, width, width), 12, width // 12) for _ in range(3))
        return self.linear(self.attend(*parts, allowed), width, width)

    def feed_forward(self, x, width):
        return self.linear(self.Gelu(self.linear(x, width, 4 * width)), 4 * width, width)


def resnet50(dtype):
    net, channels = _Network(dtype), 64
    x = net.Relu(net.conv(net.declared(dtype, "batch", 3, 224, 224), 3, channels, 7, 2))
    x = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, first_stride in _RESNET_STAGES:
        for stride in (first_stride, 1):
            y = net.Relu(net.conv(net.Relu(net.conv(x, channels, width)), width, width, 3, stride))
            y = net.conv(y, width, 4 * width)
            shortcut = x if channels == 4 * width else net.conv(x, channels, 4 * width, 1, stride)
            x, channels = net.Relu(net.Add(y, shortcut)), 4 * width
    return net.classify(x, channels)


def mobilenet_v2(dtype):
    net, channels = _Network(dtype), 32

    def relu6(x):
        return net.Clip(x, net.dtype(0), net.dtype(6))

    x = relu6(net.conv(net.declared(dtype, "batch", 3, 224, 224), 3, channels, 3, 2))
    for expansion, outputs, first_stride in _MOBILENET_STAGES:
        for stride in (first_stride, 1)[: 1 if outputs in (16, 320) else 2]:
            wide = channels * expansion
            y = x if expansion == 1 else relu6(net.conv(x, channels, wide))
            y = net.conv(relu6(net.conv(y, wide, wide, 3, stride, wide)), wide, outputs)
            x, channels = net.Add(x, y) if channels == outputs else y, outputs
    return net.classify(relu6(net.conv(x, channels, 1280)), 1280)


def bert(dtype, hidden_size=768, **_):
    net = _Network(dtype)
    ids, mask = (net.declared(np.int64, "batch", "length") for _ in range(2))
    positions = net.Slice(net.weights(_TOKENS, hidden_size), [0], net.Shape(ids, start=1), [0])
    x = net.layer_norm(net.Add(net.Gather(net.weights(_TOKENS, hidden_size), ids), positions), hidden_size)
    allowed = net.Unsqueeze(net.Cast(mask, to=9), [1, 2])
    x = net.layer_norm(net.Add(net.self_attention(x, hidden_size, allowed), x), hidden_size)
    return net.proto(net.layer_norm(net.Add(net.feed_forward(x, hidden_size), x), hidden_size))


def vit(dtype, hidden_size=768):
    net = _Network(dtype)
    image = net.declared(dtype, "batch", 3, 224, 224)
    patches = net.Reshape(net.conv(image, 3, hidden_size, 16, 16, bias=net.weights(hidden_size)), [0, hidden_size, 196])
    token = net.Expand(net.weights(1, 1, hidden_size), net.Concat(net.Shape(image, end=1), [1, 1], axis=0))
    x = net.Add(net.Concat(token, net.Transpose(patches, perm=[0, 2, 1]), axis=1), net.weights(1, 197, hidden_size))
    x = net.Add(net.self_attention(net.layer_norm(x, hidden_size), hidden_size, None), x)
    x = net.Add(net.feed_forward(net.layer_norm(x, hidden_size), hidden_size), x)
    return net.proto(net.layer_norm(x, hidden_size))


def llama(dtype, hidden_size, intermediate_size, num_attention_heads, num_key_value_heads, vocab_size, **_):
    net, head = _Network(dtype), hidden_size // num_attention_heads
    x = net.Gather(net.weights(_TOKENS, hidden_size), net.declared(np.int64, "batch", "length"))
    cos, sin = (net.declared(dtype, "batch", 1, "length", head) for _ in range(2))
    allowed = net.declared(bool, "batch", 1, "length", "total")

    def norm(x):
        wide = net.Cast(x, to=1)
        root = net.Sqrt(net.Add(net.ReduceMean(net.Pow(wide, 2.0), [-1]), 1e-5))
        return net.Mul(net.weights(hidden_size), net.CastLike(net.Mul(wide, net.Reciprocal(root)), x))

    def project(x, count):
        return net.heads(net.linear(x, hidden_size, count * head, bias=False), count, head)

    def rotate(x):
        first, second = net.Split(x, axis=3, num_outputs=2, outputs=2)
        return net.Add(net.Mul(x, cos), net.Mul(net.Concat(net.Neg(second), first, axis=3), sin))

    def cached(x):
        return net.Concat(net.declared(dtype, "batch", num_key_value_heads, "past", head), x, axis=2)

    def shared(x):
        repeated = net.Expand(net.Unsqueeze(x, [2]), [1, 1, num_attention_heads // num_key_value_heads, 1, 1])
        shape = net.Concat(net.Shape(x, end=1), [num_attention_heads], net.Shape(x, start=2), axis=0)
        return net.Reshape(repeated, shape)

    y = norm(x)
    key, value = cached(rotate(project(y, num_key_value_heads))), cached(project(y, num_key_value_heads))
    y = net.attend(rotate(project(y, num_attention_heads)), shared(key), shared(value), allowed)
    x = net.Add(x, net.linear(y, hidden_size, hidden_size, bias=False))
    y = norm(x)
    gate, up = (net.linear(y, hidden_size, intermediate_size, bias=False) for _ in range(2))
    y = net.linear(net.Mul(net.Mul(gate, net.Sigmoid(gate)), up), intermediate_size, hidden_size, bias=False)
    last = net.Slice(norm(net.Add(x, y)), [-1], [1 << 62], [1])
    return net.proto(net.linear(last, hidden_size, vocab_size, bias=False), key, value)


# By a workload's architecture. Each takes its type and its config.
NETWORKS = {"resnet50": resnet50, "mobilenet_v2": mobilenet_v2, "Bert": bert, "ViT": vit, "Llama": llama}
