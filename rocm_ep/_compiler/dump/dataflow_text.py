"""The primitives as text, before selection or after it."""

import enum
from collections.abc import Iterable
from dataclasses import fields

from rocm_ep._compiler.dump.graph_text import describe_nodes, quoted
from rocm_ep._compiler.dump.notation import Notation
from rocm_ep._compiler.primitives.dataflow import Branch, Dataflow, Readback, Region, Repeat
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.origins import Origin
from rocm_ep._compiler.primitives.tensor import Evaluation, Output, Primitive, Provided, Tensor
from rocm_ep._compiler.primitives.timeline import Opening, timeline
from rocm_ep._compiler.selection.attention import Attention
from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._compiler.symbolic.checks import Guard
from rocm_ep._compiler.symbolic.polynomial import Dim, Polynomial, Variable
from rocm_ep._graph.custom_operators import CustomOperator


def write_dataflow(out: Notation, dataflow: Dataflow, *, with_checks: bool) -> None:
    for name, tensor in zip(dataflow.input_names, dataflow.inputs, strict=True):
        out.add(f"{out.declaration(tensor)} = input {quoted(name)}")
    if with_checks:
        _write_checks(out, dataflow.region)
    origin: Origin | None = None
    for event in timeline(dataflow.region):
        if isinstance(event, Opening):
            _open(out, event)
            if with_checks:
                _write_checks(out, event.region)
        elif isinstance(event, Readback):
            out.add(describe_readback(out, event))
        elif not isinstance(event, Tensor):
            _close(out, event)
        elif not isinstance(event.primitive, Provided) and (outputs := _outputs_led_by(event)):
            if (owner := dataflow.origins.of(event.serial)) is not origin and owner is not None:
                out.add(f"# {describe_nodes(sorted(owner.names)) or 'added by a rewrite'}")
            origin = owner
            _write_primitive(out, outputs)
    for name, tensor in zip(dataflow.output_names, dataflow.region.results, strict=True):
        out.add(f"output {quoted(name)} = {out.tensor(tensor)}")


def describe_readback(out: Notation, readback: Readback) -> str:
    return f"wait for {out.tensor(readback.tensor)}, as {', '.join(out.dim(item.dim) for item in readback.symbols)}"


def describe_opening(out: Notation, flow: Branch | Repeat, region: Region) -> str:
    if isinstance(flow, Branch):
        return f"if {out.dim(flow.condition)}:" if region is flow.regions[0] else "else:"
    carried = [f"{out.tensor(item.current)} = {out.tensor(item.first)}" for item in flow.carried]
    counted = [f"{out.dim(item.symbol.dim)} = {out.dim(item.first)}" for item in flow.counters]
    start = ", ".join([f"{out.dim(flow.turn.dim)} = 0", *carried, *counted])
    return f"from {start}, while {out.dim(flow.proceeds)}:"


def _outputs_led_by(tensor: Tensor) -> list[Tensor]:
    """A primitive is written once, at the first of its outputs."""
    outputs = tensor.primitive.producer.outputs if isinstance(tensor.primitive, Output) else [tensor]
    return outputs if outputs[0] is tensor else []


def _write_checks(out: Notation, region: Region) -> None:
    for check in region.checks.items:
        condition = out.dim(check.condition)
        out.add(f"guard {condition}" if isinstance(check, Guard) else f"require {condition}, else {check.message!a}")


def _open(out: Notation, opening: Opening) -> None:
    if opening.region is not opening.flow.regions[0]:
        _leave(out, opening.flow.regions[0])
    out.add(describe_opening(out, opening.flow, opening.region))
    out.indent(1)


def _leave(out: Notation, region: Region) -> None:
    out.add(f"yield {', '.join(map(out.tensor, region.results))}")
    out.indent(-1)


def _close(out: Notation, flow: Branch | Repeat) -> None:
    for counter in flow.counters if isinstance(flow, Repeat) else ():
        out.add(f"next {out.dim(counter.symbol.dim)} = {out.dim(counter.next)}")
    _leave(out, flow.regions[-1])
    out.add(f"giving {', '.join(map(out.declaration, flow.outcomes))}")


def _write_primitive(out: Notation, outputs: list[Tensor]) -> None:
    primitive: Primitive = outputs[0].primitive
    primitive = primitive.producer if isinstance(primitive, Output) else primitive
    with out.statement(f"{', '.join(map(out.declaration, outputs))} = {type(primitive).__name__}"):
        for item in fields(primitive):
            value = getattr(primitive, item.name)
            if item.compare and value is not Evaluation.FUSED and (text := _describe(out, value)):
                out.add(f"{item.name}: {text}")
        _write_algorithm(out, primitive)


def _describe(out: Notation, value: object) -> str:
    """Empty for what is absent, or has no notation."""
    match value:
        case Expression():
            return out.expression(value)
        case Variable():
            return out.variable(value)
        case Tensor():
            return out.tensor(value)
        case Polynomial():
            return out.dim(value)
        case enum.Enum():
            return value.name.lower()
        case CustomOperator():
            return quoted(f"{value.domain}.{value.name}")
        case tuple():
            parts = [_describe(out, item) for item in value]
            return ", ".join(part or "-" for part in parts) if any(parts) else ""
    return ascii(value) if isinstance(value, int | float | str) else ""


def _write_algorithm(out: Notation, primitive: Primitive) -> None:
    if isinstance(primitive, Gemm):
        out.add(f"atom: {primitive.shape.unit.atom.name}")
        out.add(f"tuning key: {primitive.shape.key}")
        if primitive.offer is not None:
            _write_choices(out, [("the DNN library", primitive.offer.condition)])
        for choice, condition in primitive.tilings:
            split = "" if choice.splits == 1 else f" with split-K {out.dim(choice.splits)}"
            _write_choices(out, [(choice.tiling.name + split, condition)])
    elif isinstance(primitive, Attention):
        out.add(f"atom: {primitive.unit.atom.name}")
        if (decoding := primitive.decoding) is not None:
            _write_choices(out, [(f"decoding with {out.dim(decoding.splits)} splits", decoding.condition)])
        _write_choices(out, ((tile.name, condition) for tile, condition in primitive.tiles if condition != 0))


def _write_choices(out: Notation, choices: Iterable[tuple[str, Dim]]) -> None:
    for name, condition in choices:
        out.add(f"use {name}" if condition == 1 else f"use {name} if {out.dim(condition)}")
