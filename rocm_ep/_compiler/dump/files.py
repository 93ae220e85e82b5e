"""Writes a draft's stages into a folder."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rocm_ep._base.errors import InputError
from rocm_ep._compiler.dump.dataflow_text import write_dataflow
from rocm_ep._compiler.dump.graph_text import describe_nodes, graph_lines
from rocm_ep._compiler.dump.notation import Notation
from rocm_ep._compiler.dump.schedule_text import write_schedule
from rocm_ep._compiler.pipeline import Draft
from rocm_ep._graph.labels import read_label
from rocm_ep._graph.raw import encode_text
from rocm_ep._plan.program import Op
from rocm_ep._plan.text import format_plan

_KERNELS = "5-kernels"
_KERNEL_FILES = "*_" + "[0-9a-f]" * 16 + ".cu"


def write_dump(draft: Draft, folder: Path) -> None:
    """It replaces an earlier dump in that folder, and leaves any other file alone."""
    texts = stage_texts(draft)
    try:
        (folder / _KERNELS).mkdir(parents=True, exist_ok=True)
        for stale in (folder / _KERNELS).glob(_KERNEL_FILES):
            stale.unlink(missing_ok=True)
        for name, text in texts.items():
            (folder / name).write_bytes(encode_text(text))
    except OSError as error:
        raise InputError(f"Cannot write the dump to {folder}: {error.strerror}. Choose another folder.") from None


def stage_texts(draft: Draft) -> dict[str, str]:
    """By file name."""
    graph = draft.graph
    primitives: list[str] = []
    selections: list[str] = []
    schedules: list[str] = []
    for number, variant in enumerate(draft.variants):
        kind = "optimistic" if variant.lowered.region.checks.optimistic else "general"
        for lines in (primitives, selections, schedules):
            lines += [""] * bool(number) + [f"variant {number}, {kind}"]
        out = Notation(graph)
        write_dataflow(out, variant.lowered, with_checks=True)
        primitives += out.take_lines()
        out, selected = Notation(graph), variant.selection.dataflow
        write_dataflow(out, selected, with_checks=False)
        selections += out.take_lines()
        write_schedule(out, variant.schedule, selected.origins)
        schedules += out.take_lines()
    return {
        "1-graph.txt": _text(graph_lines(graph)),
        "2-primitives.txt": _text(primitives),
        "3-selection.txt": _text([f"for {draft.target.name}", *selections]),
        "4-schedule.txt": _text(schedules),
        **_kernel_texts(draft),
        "6-plan.txt": format_plan(draft.plan(images=(), constants=draft.tables.weights.arrays)),
    }


def _kernel_texts(draft: Draft) -> dict[str, str]:
    """Layers that differ only in size share a kernel, so each starts with the nodes of all its launches."""
    labels: defaultdict[str, dict[str, None]] = defaultdict(dict)
    sources = draft.sources
    for variant in draft.variants:
        label = ""
        for instruction in variant.program.instructions:
            if instruction.op is Op.LABEL:
                label = variant.program.messages[instruction.operands[0]]
            elif instruction.op is Op.LAUNCH and label:
                labels[sources[instruction.operands[0]].symbol][label] = None
    return {
        f"{_KERNELS}/{source.symbol}.cu": _text(
            [
                *(f"// {describe_nodes(read_label(label))}" for label in labels[source.symbol]),
                *(f'#include "{header}"' for header in source.includes),
                "",
                source.body.rstrip(),
            ]
        )
        for source in sources
    }


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
