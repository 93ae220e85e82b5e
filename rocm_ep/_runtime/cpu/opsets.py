"""Chooses the opsets that a partition is stamped with."""

from rocm_ep._graph.model import Graph
from rocm_ep._graph.splice import all_nodes
from rocm_ep._graph.write import find_schema

# Every onnxruntime that we work with takes this opset. Going lower would only cost it fusions and function bodies.
_ALWAYS_SUPPORTED = {"": 21}
# onnxruntime has no kernel for the later versions of these.
_ONLY_TYPES_ADDED_AFTER = {("", "Optional"): 15, ("", "OptionalGetElement"): 18, ("", "OptionalHasElement"): 18}


def lowest_opsets(graph: Graph) -> dict[str, int]:
    """The oldest opsets in which every node means the same, since onnxruntime refuses one newer than its own."""
    opsets: dict[str, int] = {}
    for op_type, domain, opset in {(node.op_type, node.domain, node.opset) for node in all_nodes(graph)}:
        floor = min(opset, _ALWAYS_SUPPORTED.get(domain, 1))
        schema = find_schema(op_type, domain, opset)
        introduced = schema.since_version if schema else opset if domain else floor
        introduced = min(introduced, _ONLY_TYPES_ADDED_AFTER.get((domain, op_type), introduced))
        opsets[domain] = max(introduced, floor, opsets.get(domain, 0))
    return {"": _ALWAYS_SUPPORTED[""]} | opsets
