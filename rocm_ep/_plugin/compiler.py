"""Answers the plugin's questions. Each is JSON, and its answer is a series of named parts.

| Question  | Parts of the answer |
| partition | `group`, the positions of a partition's nodes, for each; `fallback`, why others are not; `hints` |
| compile   | `plan`, unless it waits for inputs; then `container` in pieces, or what a run needs in order to compile |
| refresh   | nothing if a compiled model's plan can be used as it is, and else as for `compile` |
| operators | `operator`, a custom operator's name and element types, for each choice of those types |

The last part is `end` or `error`.
"""

import ctypes
import json
import logging
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rocm_ep._base.errors import Error, ModelError, NeedsInputShapesError
from rocm_ep._base.targets import find_target
from rocm_ep._graph.custom_operators import REGISTERED
from rocm_ep._graph.digest import Digester
from rocm_ep._graph.model import Graph
from rocm_ep._graph.order import reads
from rocm_ep._graph.raw import decode_text
from rocm_ep._plan.element_types import ELEMENT_TYPES
from rocm_ep._plugin import late
from rocm_ep._plugin.graph import read_graph, view_bytes
from rocm_ep._plugin.groups import find_groups
from rocm_ep._runtime.compiled_model.container import Container, Piece
from rocm_ep._runtime.compiled_model.contexts import read_container
from rocm_ep._runtime.partition import CPU, Assignment, describe_fallback, without_dead_nodes
from rocm_ep._runtime.registry.abi import encode_text
from rocm_ep._runtime.registry.host import read_compile_options, wants_tuning
from rocm_ep._runtime.service import CompileService

Parts = Iterator[tuple[str, Piece]]
Question = Mapping[str, Any]

_log = logging.getLogger("rocm_ep")


def answer(text: int, size: int, put: Callable[[int, bytes, int, int], None], reply: int) -> None:
    def send(name: str, content: Piece) -> None:
        data = np.frombuffer(content, np.uint8)
        put(reply, name.encode(), data.ctypes.data, data.size)

    try:
        question = json.loads(decode_text(ctypes.string_at(text, size)))
        answers = {"partition": _partition, "compile": _compile, "refresh": _refresh, "operators": _operators}
        for part in answers[question["kind"]](question):
            send(*part)
        send("end", b"")
    except Error as error:
        send("error", encode_text(str(error)))
    except BaseException as error:  # none can cross ONNX Runtime
        _log.debug("The compiler failed.", exc_info=True)
        send("error", encode_text(f"rocm-ep's compiler stopped with {error!r}."))


def _operators(question: Question) -> Parts:
    for operator in list(REGISTERED.values()):
        for types in operator.typings():
            words: list[object] = [operator.domain, operator.name]
            for rules in (operator.inputs, operator.outputs):
                words += (len(rules), *(ELEMENT_TYPES[types[rule.element]] for rule in rules))
            yield "operator", " ".join(map(str, words)).encode()


def _partition(question: Question) -> Parts:
    graph, settled = Digester().stamp(read_graph(question["graph"])), set(question["settled"])
    answers = CompileService().get_capability(graph, question["target"], question["options"]).reasons
    groups, reasons = find_groups(graph, ["settled" if i in settled else r for i, r in enumerate(answers)])
    for group in groups:
        yield "group", _pack(group)
    yield "hints", json.dumps(_find_missing_shapes(graph, groups)).encode()
    choices = [Assignment(CPU, None if position in settled else reason) for position, reason in enumerate(reasons)]
    yield "fallback", encode_text(describe_fallback(graph, choices))
    _log.info("%d of %d nodes run on %s.", sum(map(len, groups)), len(graph.nodes) - len(settled), question["target"])


def _find_missing_shapes(graph: Graph, groups: Sequence[Sequence[int]]) -> dict[str, Any]:
    """Our inference knows some ranks that ONNX Runtime's does not, and each saves a compile during a run."""
    unknown = set[str]()
    for group in groups:
        nodes = [graph.nodes[position] for position in group]
        entering = {name for node in nodes for name in reads(node)}.difference(*(node.outputs for node in nodes))
        unknown |= {name for name in entering.difference(graph.inputs) if graph.types[name].shape is None}
    if not unknown:
        return {}
    from rocm_ep._graph.infer import infer_types

    inferred = infer_types(graph).types
    return {name: inferred[name].shape for name in unknown if inferred[name].shape is not None}


def _compile(question: Question) -> Parts:
    graph, hints = read_graph(question["graph"]), json.loads(question["hints"])
    hinted = {name: replace(graph.types[name], shape=tuple(hints[name])) for name in graph.inputs if name in hints}
    graph = replace(graph, types={**graph.types, **hinted})
    return _compile_graph(graph, question["options"], question, question["writes_contexts"])


def _refresh(question: Question) -> Parts:
    context = read_container(Container(view_bytes(question["address"], question["size"])))
    given = {key: value for key, value in question["options"].items() if key in question["given"]}
    options = {**question["options"], **context.options, **given}
    if context.is_stale(question["target"], options):
        from rocm_ep._graph.infer import infer_types

        yield from _compile_graph(infer_types(context.source), options, question, writes_context=False)


def _compile_graph(graph: Graph, options: Mapping[str, str], question: Question, writes_context: bool) -> Parts:
    graph, target = Digester().stamp(without_dead_nodes(graph)), question["target"]
    if wants_tuning(options):
        from rocm_ep._runtime.tuner.ahead import tune_ahead

        tune_ahead(graph, target, options)
    try:
        plan = CompileService().compile(graph, target, options, complete=bool(writes_context)).blob
        yield "plan", plan
    except NeedsInputShapesError:
        if writes_context:
            raise ModelError(
                f"ep.context_enable cannot compile the partition that reads {list(graph.inputs)}: their ranks, or the "
                "lengths of those that hold shapes, are known only at run time. Declare them in the model."
            ) from None
    if writes_context:
        from rocm_ep._runtime.compiled_model.pack import pack_container

        for piece in pack_container(graph, {find_target(target): plan}, read_compile_options(options)):
            yield "container", piece
        return
    shapes = (graph.types[name].shape for name in graph.inputs)
    yield "ranks", _pack(-1 if shape is None else len(shape) for shape in shapes)
    for argument in late.command():
        yield "argument", argument
    with late.store_source(graph, target, options) as source:
        yield "source", _pack([source.fileno()])


def _pack(integers: Iterable[int]) -> bytes:
    return b"".join(struct.pack("q", integer) for integer in integers)
