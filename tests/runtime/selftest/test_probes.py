import itertools
import re

import pytest

from rocm_ep._base import paths, targets
from rocm_ep._base.targets import find_target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._compiler.selection import tile_rules
from rocm_ep._compiler.selection.main_loops import GemmLoop, Operands, main_loops
from rocm_ep._compiler.selection.tiles import catalogue
from rocm_ep._graph.load import load_model
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.registry.host import read_compile_options
from rocm_ep._runtime.selftest.probes import loops_by_name, probe_for, probes_for
from rocm_ep._runtime.selftest.scope import reachable_loops
from rocm_ep._runtime.selftest.trial import try_probes
from tests.support.faults import FaultyKernels
from tests.support.seed_models import FAMILIES

OPTIONS = CompileOptions()
# For each skeleton: how its main loops' names start, and a small fault as a file, a text and what replaces it.
FAULTS = {
    "Gemm": (
        "tile|group|winograd",
        "gemm.cuh",
        "lesser(first + share, all_steps)",
        "lesser(first + share, all_steps - 1)",
    ),
    "Gemv": (
        "gemv",
        "gemv.cuh",
        "keep(u32 chunk, Chunks bits) {",
        "keep(u32 chunk, Chunks bits) { if (chunk % 32 == 9) bits = {};",
    ),
    "Attention": ("attention", "attention.cuh", "column - own < left ?", "column - own < left - 1 ?"),
    "Decoding": ("decoding", "decoding.cuh", "if (split < sharers) parts", "if (split < sharers - 1) parts"),
    "Depthwise": ("depthwise", "depthwise.cuh", "tap_row < Problem::TAP_ROWS;", "tap_row < Problem::TAP_ROWS - 1;"),
    "Normalize": (".* of rows", "normalize.cuh", "combine_over<LANES>", "combine_over<LANES / 2>"),
    "Moments": ("pooling of", "moments.cuh", "combine_over<THREADS>", "combine_over<4>"),
    "ReduceRows": (".* along rows", "reduce.cuh", "position += lanes", "position += 2 * lanes"),
    "ReduceColumns": (".*reduction (down|by)", "reduce.cuh", "position += slices", "position += 2 * slices"),
    "PrefixByThread": ("scan by a thread", "prefix.cuh", "Index position = 0;", "Index position = 1;"),
    "PrefixByBlock": (
        "scan by a block",
        "prefix.cuh",
        "before = carry;\n      carry",
        "before = identity;\n      carry",
    ),
    "Pointwise": ("elementwise", "pointwise.cuh", "p.store(vector);", "p.store(vector & ~1);"),
    "Search": ("binary", "serial.cuh", "low = middle + 1;", "low = lesser(middle + 2, high);"),
    "Segment": ("ragged", "serial.cuh", "position < end;", "position < end - 1;"),
    "LastWriter": ("scatter", "last_writer.cuh", "if (slot >= 0)", "if (slot >= 0 && writer < THREADS)"),
    "Tally": ("accumulating", "accumulate.cuh", "p.records) atomicAdd", "p.records - 9) atomicAdd"),
    "Distribute": ("accumulating", "accumulate.cuh", "p.writer(position)}}", "p.writer(position) & ~1}}"),
    "Accumulate": ("accumulating", "accumulate.cuh", "first + record < end ?", "first + record < end - 1 ?"),
    "SortRuns": ("sorting", "sort_runs.cuh", "(own << levels) + rank", "(own << levels) + (rank & ~1)"),
    "Steps": ("recurrence", "steps.cuh", "state(p, step, 0, chain) +", "state(p, 0, 0, chain) +"),
    "LinearRecurrence": ("linear attention", "linear_recurrence.cuh", "lesser(token + 1,", "lesser(token,"),
    "Suppress": ("box", "suppress.cuh", "alive && i < count;", "alive && i < 0;"),
}


def skeletons_in(draft):
    return {re.search(r"using Kernel = (\w+)<", source.body)[1] for source in draft.sources}


@pytest.mark.parametrize("target", [target for _, target in targets._FAMILIES], ids=lambda target: target.header)
def test_every_atom_tile_and_transport_has_main_loops(target):
    known = loops_by_name(target)
    gemms = [loop for loop in known.values() if isinstance(loop, GemmLoop)]
    atoms = {atom for atom in vars(target).values() if isinstance(atom, targets.Atom)}
    of_groups = {target.half_atom: target.group_atom, target.tf32_atom: target.tf32_group_atom}
    used = {of_groups[loop.unit.atom] if getattr(loop.tiling, "grouped", 0) else loop.unit.atom for loop in gemms}
    assert used == atoms
    assert {loop.tiling for loop in gemms} >= set(catalogue(target))
    assert {loop.unit.is_staged for loop in gemms} == {True, not target.async_copy}
    for staged, tf32 in itertools.product((False, True), repeat=2):
        assert set(map(str, reachable_loops(target, CompileOptions(use_tf32=tf32, stage_tiles=staged), ()))) <= {*known}


def test_the_doctor_reaches_every_rule():
    tables = vars(tile_rules).values()
    rules = [rule for table in tables if isinstance(table, tile_rules.Rules) for rule in table.larger]
    rules += [rule for rule in tables if isinstance(rule, tile_rules.Rule)]
    loops = (
        loop
        for staged, tf32 in itertools.product((False, True), repeat=2)
        for loop in reachable_loops(find_target("sm_90"), CompileOptions(stage_tiles=staged, use_tf32=tf32), ())
    )
    assert {loop.tiling for loop in loops if isinstance(loop, GemmLoop)} > {rule.tile for rule in rules}


def test_each_probe_reaches_its_main_loop_and_together_they_reach_every_skeleton():
    target = find_target("gfx942")
    probes = probes_for(reachable_loops(target, OPTIONS, ()), target)
    drafts = {probe.name: probe.draft(target)[1] for probe in probes}
    assert [name for name, draft in drafts.items() if name not in draft.main_loops] == []
    text = "".join(file.read_text() for file in paths.kernels_dir().rglob("*.cuh"))
    written = set(re.findall(r"template <class Problem,[^>]*>\s*struct (\w+)", text))
    assert set().union(*map(skeletons_in, drafts.values())) == written == set(FAULTS)
    assert [name for name in drafts if not any(re.match(start, name) for start, *_ in FAULTS.values())] == []


@pytest.mark.full
@pytest.mark.parametrize("arch", ["gfx1100", "gfx942", "sm_86", "sm_90"])
def test_every_main_loop_that_a_tuner_can_choose_has_a_probe(arch):
    target = find_target(arch)
    loops = loops_by_name(target)
    assert [
        name for name, loop in loops.items() if name not in probe_for(loop, target).draft(target)[1].main_loops
    ] == []


@pytest.mark.parametrize("arch", ["gfx1100", "sm_90"])
def test_a_plan_names_only_known_main_loops(arch):
    target, named = find_target(arch), set()
    for family in FAMILIES:
        graph = load_model(family.build()[0]).typed
        named |= draft_plan(graph, target, CompileOptions(fp16_enable=True), complete=True).main_loops
    assert len(named) > len(FAMILIES)
    assert named <= loops_by_name(target).keys()


@pytest.mark.full
def test_every_tile_passes_on_a_sound_device(device):
    target = find_target(open_provider(device.provider).target)
    loops = main_loops(target, read_compile_options({**device.options, "fp16_enable": "1"}))
    chosen = [
        loop
        for loop in loops
        if isinstance(loop, GemmLoop) and loop.operands is Operands.PATCHES and loop.unit.atom == target.half_atom
    ]
    verdicts = try_probes(probes_for(chosen, target), target, 0)
    assert len(verdicts) > len({loop.tiling for loop in chosen}) > 15
    assert [verdict for verdict in verdicts.values() if not verdict.passed] == []


@pytest.mark.full
@pytest.mark.host_code
@pytest.mark.parametrize("skeleton", FAULTS)
def test_each_probe_can_fail(device, tmp_path, monkeypatch, skeleton):
    kernels = FaultyKernels(device, tmp_path, monkeypatch)
    target = kernels.target
    kernels.replace(*FAULTS[skeleton][1:])
    loops = reachable_loops(target, OPTIONS, ())
    probes = [probe for probe in probes_for(loops, target) if re.match(FAULTS[skeleton][0], probe.name)]
    verdicts = try_probes(probes, target, 0)
    assert probes
    assert [name for name, verdict in verdicts.items() if verdict.fault != f"Wrong results came from {name}."] == []
