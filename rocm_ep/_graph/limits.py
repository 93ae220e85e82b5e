"""Limits on a model, far above what real ones need. Past them a small file could take hours, or all the memory."""

from onnx import GraphProto

from rocm_ep._base.errors import ModelError

MOST_NODES = 1_000_000  # with subgraphs, and functions inlined
MOST_SUBGRAPH_DEPTH = 30  # protobuf reads little more
MOST_FUNCTION_DEPTH = 64
MOST_SPARSE_BYTES = 2 << 30  # of all sparse tensors together, once they are dense


def check_size(graph: GraphProto) -> None:
    """It counts a graph's nodes before it looks at any of them."""
    count, level = 0, [graph]
    for _ in range(MOST_SUBGRAPH_DEPTH + 1):
        count += sum(len(inner.node) for inner in level)
        if count > MOST_NODES:
            raise ModelError(
                f"The model has over {MOST_NODES:,} nodes, which is the limit. Express repetition as a Loop."
            )
        attributes = (attribute for inner in level for node in inner.node for attribute in node.attribute)
        level = [inner for item in attributes for inner in ((item.g,) if item.HasField("g") else item.graphs)]
        if not level:
            return
    raise too_deep()


def too_deep() -> ModelError:
    return ModelError(
        f"The model nests If, Loop or Scan more than {MOST_SUBGRAPH_DEPTH} deep, which is the limit. Flatten it."
    )
