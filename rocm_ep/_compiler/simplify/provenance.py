"""Notes which of the model's nodes each rewritten node stands for."""

from dataclasses import replace

from rocm_ep._graph.model import Graph, Node


def with_provenance(original: Graph, rewritten: Graph) -> Graph:
    """A rewrite keeps the names of its results, so it replaced whatever led up to those and is now gone."""
    producers = {name: node for node in original.nodes for name in node.outputs if name}
    surviving = {name for node in rewritten.nodes for name in node.outputs}
    leaders: dict[str, int] = {}  # where a rewrite made several nodes, the first does the work
    replaced: dict[int, dict[int, Node]] = {}
    for position, node in enumerate(rewritten.nodes):
        if node.index >= 0:
            continue
        leader = max((leaders[name] for name in node.inputs if name in leaders), default=position)
        leaders |= {name: leader for name in node.outputs if name and name not in producers}
        found = replaced.setdefault(leader, {})
        pending = [name for name in node.outputs if name in producers]
        while pending:
            if id(old := producers[pending.pop()]) not in found:
                found[id(old)] = old
                pending += (name for name in old.inputs if name in producers and name not in surviving)
    nodes = tuple(
        replace(node, stands_for=tuple(replaced[position].values())) if position in replaced else node
        for position, node in enumerate(rewritten.nodes)
    )
    return replace(rewritten, nodes=nodes)
