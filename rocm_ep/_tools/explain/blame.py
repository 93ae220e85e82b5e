"""Finds the inner nodes that keep an If, a Loop or a Scan on the CPU."""

from collections.abc import Mapping
from dataclasses import replace

from rocm_ep._compiler.lowering.capability import is_declared, reasons_to_decline
from rocm_ep._runtime.partition.exclusions import NODES_OPTION, OP_TYPES_OPTION, read_list
from rocm_ep._tools.explain.outline import Outline


def blame(outline: Outline, position: int, reason: str, options: Mapping[str, str]) -> None:
    """Gives a reason and a cause to a node that was declined, and to every node within it."""
    _find_cause(outline, position, reason, options)
    for inner in outline.within(position):
        node = outline.nodes[inner]
        if node.subgraph is not None and node.reason is None:
            holder = outline.nodes[outline.subgraphs[node.subgraph].node]
            node.reason, node.cause = f"the {holder.op_type} that holds it stays on the CPU", holder.cause


def _find_cause(outline: Outline, position: int, reason: str, options: Mapping[str, str]) -> None:
    causes = []
    for subgraph in outline.held[position]:
        graph = outline.graphs[subgraph]
        for place, found in enumerate(reasons_to_decline(graph)):
            member = outline.members[subgraph][place]
            # Out of its context, a trial lowering may fail where the compiler's did not.
            if found and not reason.endswith(found) and is_declared(replace(graph, nodes=(graph.nodes[place],))):
                found = None
            if own := _exclusion(outline, member, options) or found:
                _find_cause(outline, member, own, options)
                if reason.endswith(own):
                    causes.append(outline.nodes[member].cause)
    node = outline.nodes[position]
    node.reason, node.cause = reason, causes[0] if causes else position


def _exclusion(outline: Outline, position: int, options: Mapping[str, str]) -> str | None:
    nodes = [outline.nodes[inner] for inner in outline.within(position)]
    for option, present in ((NODES_OPTION, {n.name for n in nodes}), (OP_TYPES_OPTION, {n.op_type for n in nodes})):
        if present & read_list(option, options.get(option, "")):
            return f"the option {option} names it"
    return None
