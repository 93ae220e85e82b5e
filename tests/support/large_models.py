"""Graphs of any number of nodes, shaped like real ones."""

from tests.support.operators import Builder, noise
from tests.support.trees import staircase

NODES_IN_A_BLOCK = 12


def stacked_blocks(nodes, declined_every=0):
    """Residual blocks with shape arithmetic and weights of their own. Some hold a node that only the CPU takes."""
    model = Builder()
    x = model.input(noise(2, 8), free=[0])
    for block in range(nodes // NODES_IN_A_BLOCK):
        rows = model.Slice(model.Shape(x), [0], [1])
        hidden = model.Relu(model.Add(model.MatMul(x, noise(8, 8, seed=block)), noise(8, seed=block)))
        heads = model.Softmax(model.Reshape(hidden, model.Concat(rows, [2, 4], axis=0)))
        merged = model.Flatten(heads)
        if declined_every and block % declined_every == declined_every - 1:
            model.opsets["ai.onnx.ml"] = 3
            scaled = model.TreeEnsembleRegressor(merged, domain="ai.onnx.ml", **staircase(8, 0.5, 0.0))
        else:
            scaled = model.Mul(merged, 0.5)
        x = model.Tanh(model.Add(x, scaled))
    proto = model.proto(x)
    for position, node in enumerate(proto.graph.node):
        node.name = f"block{position // NODES_IN_A_BLOCK}/{node.op_type}_{position}"
    return proto
