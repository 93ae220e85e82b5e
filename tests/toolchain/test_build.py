"""Caching and sharing out, with a compiler that records what it is given."""

import threading
from collections import Counter
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace

import pytest

from rocm_ep._base.cache import cache_dir
from rocm_ep._base.errors import CompileError
from rocm_ep._base.targets import find_target
from rocm_ep._toolchain import build, pool
from rocm_ep._toolchain.build import KernelBuilder, build_kernels, toolchain_identity
from rocm_ep._toolchain.source import KernelSource

AMD = find_target("gfx1100")


class RecordingCompiler:
    identity = "one"
    kernels_per_unit = 4
    kernels_worth_a_unit = 2

    def __init__(self):
        self.units = []

    def compile(self, unit, cancelled):
        self.units.append(unit)
        return repr(unit).encode()


@pytest.fixture(autouse=True)
def compiler(kernels, monkeypatch):
    (kernels / "arch/amd.cuh").write_text('#pragma once\n#include "types.cuh"\n// #include "arch/nvidia.cuh"\n')
    (kernels / "arch/nvidia.cuh").write_text('\nasm("mov.u32 %0, %%laneid;");')
    (kernels / "types.cuh").write_text('#pragma once\n#include "arch/amd.cuh"\n__shfl_sync(mask, v, 0)')
    (kernels / "gemm.cuh").write_text("int tile;" * 100)
    recorder = RecordingCompiler()
    monkeypatch.setattr(build, "find_compiler", lambda target: recorder)
    monkeypatch.setattr(pool, "count_cores", lambda: 2)
    return recorder


def kernel(name, *includes):
    return KernelSource(f"k_{name}", ("arch/amd.cuh", *includes), f"void k_{name}() {{ __trap(); }}")


def test_each_kernel_is_cached_on_its_own(compiler):
    sources = [kernel(index) for index in range(6)]
    cold = build_kernels([*sources, kernel(0)], AMD)
    assert cold.compiled == 6
    assert sorted(symbol for unit in compiler.units for symbol in unit.symbols) == [f"k_{index}" for index in range(6)]
    assert all(
        source.symbol.encode() in image for source, image in zip([*sources, kernel(0)], cold.images, strict=True)
    )

    mixed = build_kernels([kernel(4), kernel("new"), kernel(1)], AMD)
    assert mixed.compiled == 1
    assert compiler.units[-1].symbols == ("k_new",)
    assert (mixed.images[0], mixed.images[2]) == (cold.images[4], cold.images[1])


def test_a_shared_image_is_one_file_and_one_object():
    sources = [kernel(index) for index in range(6)]
    for _ in ("cold", "warm"):
        assert len({id(image) for image in build_kernels(sources, AMD).images}) == 2
    assert len(list((cache_dir() / "images").iterdir())) == 2


@pytest.mark.parametrize(("count", "sizes"), [(1, [1]), (2, [1, 1]), (8, [4, 4]), (9, [2, 2, 2, 3])])
def test_units_fill_every_core(compiler, count, sizes):
    build_kernels([kernel(index) for index in range(count)], AMD)
    assert sorted(len(unit.symbols) for unit in compiler.units) == sizes


def test_heavy_kernels_are_spread_over_the_cores(compiler):
    build_kernels([*(kernel(f"gemm{index}", "gemm.cuh") for index in range(4)), *map(kernel, range(4))], AMD)
    assert [Counter("gemm" in symbol for symbol in unit.symbols) for unit in compiler.units] == [
        {True: 2, False: 2}
    ] * 2


def test_units_are_built_side_by_side(compiler):
    both = threading.Barrier(2, timeout=20)
    compiler.compile = lambda unit, cancelled: bytes([both.wait()])
    assert set(build_kernels([kernel(0), kernel(1)], AMD).images) == {b"\0", b"\1"}


def test_offered_kernels_are_built_ahead_in_units_that_grow(compiler, monkeypatch):
    monkeypatch.setattr(pool, "count_cores", lambda: 4)
    sources, record, started = [kernel(index) for index in range(22)], compiler.compile, threading.Event()
    compiler.compile = lambda unit, cancelled: started.set() or record(unit, cancelled)
    with KernelBuilder(AMD) as builder:
        for source in sources:
            builder.offer(source)
            builder.offer(sources[0])
        assert started.wait(20)
        built = builder.build([*sources, kernel("late")])
    assert built.compiled == 23
    assert all(f"{source.symbol}(".encode() in image for source, image in zip(sources, built.images, strict=False))
    assert sorted(len(unit.symbols) for unit in compiler.units) == [1, 1, 2, 2, 2, 2, 2, 3, 4, 4]


def test_few_cores_wait_for_whole_units(compiler):
    sources = [kernel(index) for index in range(8)]
    with KernelBuilder(AMD) as builder:
        for source in sources:
            builder.offer(source)
        builder.build(sources)
    assert [len(unit.symbols) for unit in compiler.units] == [4, 4]


@pytest.mark.parametrize("include", ["arch/nvidia.cuh", "absent.cuh", "gemm.cuh"])
def test_an_offered_kernel_fails_only_in_the_build(compiler, monkeypatch, include):
    def refuse(unit, cancelled):
        raise CompileError("gemm.cuh is wrong")

    monkeypatch.setattr(pool, "count_cores", lambda: 4)
    compiler.compile, sources = refuse, [kernel(index, include) for index in range(6)]
    with KernelBuilder(AMD) as builder:
        for source in sources:
            builder.offer(source)
        with pytest.raises(CompileError, match=include):
            builder.build(sources)


def test_another_thread_can_cancel_a_build(compiler):
    started, ended = threading.Event(), []
    compiler.compile = lambda unit, cancelled: started.set() or ended.append(cancelled.wait(20)) or b""
    with KernelBuilder(AMD) as builder, ThreadPoolExecutor(1) as threads:
        building = threads.submit(builder.build, [kernel(0)])
        assert started.wait(20)
        builder.cancel()
        assert ended == [True]
        assert isinstance(building.exception(), CancelledError)


def test_the_key_covers_all_that_decides_the_image(compiler, kernels):
    source = kernel(0)

    def compiles(source=source, target=AMD):
        return build_kernels([source], target).compiled

    assert (compiles(), compiles()) == (1, 0)
    assert compiles(replace(source, body=source.body + " ")) == 1
    assert compiles(replace(source, includes=("types.cuh", "arch/amd.cuh"))) == 1
    assert compiles(target=find_target("gfx1101")) == 1
    assert compiles(target=find_target("emulated-gfx1100")) == 1
    (kernels / "gemm.cuh").write_text("// not reached")
    assert compiles() == 0
    (kernels / "types.cuh").write_text("// reached through another header")
    assert compiles() == 1
    compiler.identity = "two"
    assert compiles() == 1


def test_the_identity_follows_the_compiler_the_target_and_the_headers(compiler, kernels):
    identities = [toolchain_identity(AMD), toolchain_identity(find_target("gfx942"))]
    assert toolchain_identity(AMD) == identities[0]
    compiler.identity = "two"
    identities.append(toolchain_identity(AMD))
    (kernels / "arch/amd.cuh").write_text("")
    identities.append(toolchain_identity(AMD))
    assert len(set(identities)) == 4


@pytest.mark.parametrize("kind", ["kernels", "images"])
def test_a_damaged_cache_is_rebuilt(kind):
    first = build_kernels([kernel(0)], AMD)
    (path,) = (cache_dir() / kind).iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert build_kernels([kernel(0)], AMD) == first
    assert build_kernels([kernel(0)], AMD).compiled == 0


def test_builds_with_no_cache():
    cache_dir().write_text("not a folder")
    assert b"k_0" in build_kernels([kernel(0)], AMD).images[0]


def test_amd_gets_what_is_reached_hipified_and_nvidia_gets_it_as_written(compiler):
    build_kernels([kernel(0)], AMD)
    build_kernels([kernel(0, "arch/nvidia.cuh")], find_target("sm_90"))
    amd, nvidia = compiler.units
    assert set(amd.headers) == {"arch/amd.cuh", "types.cuh"}
    assert amd.headers["types.cuh"].endswith("__shfl(v, 0)")
    assert "{ __builtin_trap(); }" in amd.text
    assert nvidia.headers["types.cuh"].endswith("__shfl_sync(mask, v, 0)")
    assert "{ __trap(); }" in nvidia.text


@pytest.mark.parametrize(
    ("include", "message"),
    [
        ("arch/nvidia.cuh", r"arch/nvidia.cuh:2: error: inline PTX"),
        ("absent.cuh", r"k_0 includes 'absent.cuh', which cannot be read"),
        ("../kernels/gemm.cuh", r"by its path under"),
    ],
)
def test_a_bad_include_is_named(include, message):
    with pytest.raises(CompileError, match=message):
        build_kernels([kernel(0, include)], AMD)


def test_progress_counts_what_is_built_on_the_callers_thread():
    calls = []
    build_kernels([kernel(0)], AMD)
    for _ in ("partly cached", "cached"):
        build_kernels([*map(kernel, range(5))], AMD, lambda *counts: calls.append((*counts, threading.get_ident())))
    assert calls == [(done, 4, threading.get_ident()) for done in (0, 2, 4)]


def test_threads_may_build_the_same_kernels():
    def build_some(start):
        sources = [kernel(index) for index in range(start, start + 10)]
        images = build_kernels(sources, AMD).images
        return all(f"{source.symbol}(".encode() in image for source, image in zip(sources, images, strict=True))

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(build_some, range(16)))
