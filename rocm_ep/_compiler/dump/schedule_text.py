"""A schedule as text. Its tensors have the names that they have in the selection."""

from collections.abc import Iterable, Mapping

from rocm_ep._compiler.dump.dataflow_text import describe_opening, describe_readback
from rocm_ep._compiler.dump.graph_text import describe_nodes
from rocm_ep._compiler.dump.notation import Notation
from rocm_ep._compiler.primitives.dataflow import Readback
from rocm_ep._compiler.primitives.origins import Origins
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.schedule.steps import Control, Copy, Group, Schedule
from rocm_ep._graph.labels import read_label


def write_schedule(out: Notation, schedule: Schedule, origins: Origins) -> None:
    _write_steps(out, schedule, schedule.labels(origins))


def _write_steps(out: Notation, schedule: Schedule, labels: Mapping[Tensor, str]) -> None:
    for step in schedule.steps:
        match step:
            case Group():
                _write_group(out, schedule, step, labels[step.root])
            case Copy():
                unless = "" if step.aliasing_output is None else ", unless the caller binds both to the same memory"
                out.add(f"copy {out.tensor(step.source)} to {out.tensor(step.destination)}{unless}")
            case Readback():
                out.add(describe_readback(out, step))
            case Control():
                for body in step.bodies:
                    out.add(describe_opening(out, step.flow, body.region))
                    out.indent(1)
                    _write_steps(out, body, labels)
                    out.indent(-1)


def _write_group(out: Notation, schedule: Schedule, group: Group, label: str) -> None:
    def listed(tensors: Iterable[Tensor]) -> str:
        return ", ".join(map(out.tensor, dict.fromkeys(tensors)))

    fused = f", fused with {listed(sorted(group.fused, key=lambda tensor: tensor.serial))}" if group.fused else ""
    with out.statement(f"{type(group.primitive).__name__} {out.tensor(group.root)}{fused}"):
        if label:
            out.add(f"nodes: {describe_nodes(read_label(label))}")
        if group.tally is not None:
            out.add(f"tallies: {out.tensor(group.tally.sums.tensor)}")
        if group.needed != 1:
            out.add(f"runs if: {out.dim(group.needed)}")
        if group.reads:
            out.add(f"reads: {listed(group.reads)}")
        for tensor in group.written:
            where = f", in the memory of {out.tensor(host)}" if (host := schedule.lodgers.get(tensor)) else ""
            out.add(f"writes: {out.declaration(tensor, schedule.narrowed.get(tensor))}{where}")
