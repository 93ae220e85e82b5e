"""The provider options that keep nodes off the GPU, as the way round a fault."""

import ast
import difflib
import json
import logging
from collections.abc import Collection, Mapping, Sequence

from rocm_ep._base.errors import InputError
from rocm_ep._graph.model import Graph
from rocm_ep._graph.splice import all_nodes, subgraphs

NODES_OPTION, OP_TYPES_OPTION = "cpu_nodes", "cpu_op_types"

_log = logging.getLogger("rocm_ep")


def exclude_nodes(graph: Graph, reasons: Sequence[str | None], options: Mapping[str, str]) -> list[str | None]:
    """`reasons`, with one more for each node that the options name. A node goes with whatever its subgraphs hold."""
    names, op_types = (read_list(key, options.get(key, "")) for key in (NODES_OPTION, OP_TYPES_OPTION))
    if not names and not op_types:
        return list(reasons)
    seen_names, seen_types, answers = set[str](), set[str](), []
    for node, reason in zip(graph.nodes, reasons, strict=True):
        parts = [node, *(inner for subgraph in subgraphs(node) for inner in all_nodes(subgraph))]
        its_names = {f"#{node.index}", *(part.name for part in parts if part.name)}
        its_types = {part.op_type for part in parts}
        option = NODES_OPTION if its_names & names else OP_TYPES_OPTION if its_types & op_types else None
        answers.append(f"the option {option} names it" if option else reason)
        seen_names |= its_names
        seen_types |= its_types
    _report_unmatched(NODES_OPTION, names, seen_names)
    _report_unmatched(OP_TYPES_OPTION, op_types, seen_types)
    return answers


def options_within(body: Graph, options: Mapping[str, str]) -> dict[str, str]:
    """For a part of the model: the lists name only what it has, and no position, since those count the main graph's."""
    nodes = list(all_nodes(body))
    present = {NODES_OPTION: {node.name for node in nodes}, OP_TYPES_OPTION: {node.op_type for node in nodes}}
    lists = {key: write_list(sorted(read_list(key, options.get(key, "")) & has)) for key, has in present.items()}
    return {**options, **lists}


def write_list(items: Sequence[str]) -> str:
    """The value of an option that names `items`."""
    plain = ",".join(items)
    fits = plain.isprintable() and not plain.startswith("[") and [*map(str.strip, plain.split(","))] == list(items)
    return plain if fits else json.dumps(items)


def read_list(option: str, text: str) -> set[str]:
    """Names between commas, or a list in JSON's or Python's spelling, since options arrive as text."""
    if not text.lstrip().startswith("["):
        return set(filter(None, map(str.strip, text.split(","))))
    for parse in (json.loads, ast.literal_eval):
        try:
            items = parse(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
        if isinstance(items, list) and all(isinstance(item, str) for item in items):
            return set(items)
    raise InputError(f'The option {option} is {text!r}. Give names between commas, or a JSON list such as ["a", "b"].')


def _report_unmatched(option: str, wanted: Collection[str], present: Collection[str]) -> None:
    """Only a warning, since an application may give the same options to several models."""
    for name in sorted(name for name in wanted if name not in present):
        near = difflib.get_close_matches(name, present, 1, 0.7)
        _log.warning(
            "%s names %r, which the model lacks.%s", option, name, f" Did you mean {near[0]!r}?" if near else ""
        )
