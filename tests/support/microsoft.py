"""Builds models of ONNX Runtime's own operators."""

import numpy as np

from tests.support.operators import Builder, cpu_provider, noise


class MicrosoftBuilder(Builder):
    def contrib(self, op_type, *inputs, **attributes):
        return self.node(op_type, *inputs, domain="com.microsoft", **attributes)

    def random(self, *shape, dtype=np.float32, free=()):
        """An input that differs from the others of its shape."""
        return self.input(noise(*shape, dtype=dtype, seed=len(self.inputs)), free)


def computed_by(model, *outputs):
    """A reference for operators that the CPU provider lacks: other values of the model, in standard operators."""

    def reference(proto):
        needed, nodes = set(outputs), []
        for node in reversed(model.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.insert(0, node)
        twin = model.proto(*outputs)
        twin.graph.ClearField("node")
        twin.graph.node.extend(nodes)
        return cpu_provider(twin)

    return reference
