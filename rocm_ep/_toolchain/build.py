"""Builds kernels: from the cache where it can, and otherwise on every core."""

import functools
import hashlib
import math
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

from rocm_ep._base import cache, paths
from rocm_ep._base.errors import CompileError
from rocm_ep._base.targets import Target
from rocm_ep._base.threads import start_or_run
from rocm_ep._toolchain.compilers import Compiler, Unit, find_compiler
from rocm_ep._toolchain.headers import Header, HeaderTree, digest_folder
from rocm_ep._toolchain.source import BuiltKernels, KernelSource, Progress

# A kernel's entry holds the digest of its image, so an image that several share is stored once.
_KERNELS = "kernels"
_IMAGES = "images"


@dataclass(frozen=True)
class _Job:
    source: KernelSource
    headers: Mapping[str, Header]
    key: str


def has_compiler(target: Target) -> bool:
    """Whether the target's compiler is installed. It may still be too old for the architecture."""
    try:
        find_compiler(target)
    except CompileError:
        return False
    return True


def toolchain_identity(target: Target) -> str:
    """A digest of all that decides a kernel's image apart from its KernelSource, with kernels/ and the atoms.

    It loads no compiler, and raises CompileError where none is installed.
    """
    return _digest(_identify(find_compiler(target), target), repr(target), digest_folder(paths.kernels_dir(), "*"))


def build_kernels(sources: Sequence[KernelSource], target: Target, progress: Progress | None = None) -> BuiltKernels:
    """Kernels that share an image get the same bytes object. `progress` is called on this thread, if any is built."""
    if not sources:
        return BuiltKernels((), 0)
    compiler = find_compiler(target)
    identity = _identify(compiler, target)
    tree = HeaderTree(paths.kernels_dir())
    read_image = functools.cache(_read_image)
    images: dict[KernelSource, bytes] = {}
    jobs: list[_Job] = []
    for source in dict.fromkeys(sources):
        headers = tree.reached_by(source)
        key = _digest(identity, repr(source), *(name + headers[name].digest for name in sorted(headers)))
        entry = cache.read_entry(_KERNELS, key)
        if entry is not None and (image := read_image(entry.hex())) is not None:
            images[source] = image
        else:
            jobs.append(_Job(source, headers, key))
    if jobs:
        images |= _compile(jobs, compiler, target, progress or (lambda done, total: None))
    return BuiltKernels(tuple(images[source] for source in sources), len(jobs))


def _digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _identify(compiler: Compiler, target: Target) -> str:
    return _digest(target.name, compiler.identity, _hipify_digest() if target.vendor == "amd" else "")


@functools.cache
def _hipify_digest() -> str:
    """Keys are made from the CUDA text, so that a cached build need not translate it."""
    return digest_folder(Path(__file__).with_name("hipify"), "*.py")


def _read_image(digest: str) -> bytes | None:
    entry = cache.read_entry(_IMAGES, digest)
    return None if entry is None else bytes(entry)


def _compile(jobs: Sequence[_Job], compiler: Compiler, target: Target, progress: Progress) -> dict[KernelSource, bytes]:
    from rocm_ep._toolchain.pool import count_cores

    cores = count_cores()
    translate = functools.cache(_hipify_or_raise) if target.vendor == "amd" else lambda name, text: text
    groups = _share_out([job for job in jobs if not job.source.is_users], cores, compiler.kernels_per_unit)
    groups += ([job] for job in jobs if job.source.is_users)
    pending = deque((group, _assemble(group, translate)) for group in groups)
    finished: SimpleQueue[dict[KernelSource, bytes] | BaseException] = SimpleQueue()
    cancelled = threading.Event()

    def work() -> None:
        while not cancelled.is_set():
            try:
                group, unit = pending.popleft()
            except IndexError:
                return
            try:
                finished.put(_build_unit(compiler, unit, group, cancelled))
            except BaseException as error:
                finished.put(error)
                return

    threads: list[threading.Thread] = []
    images: dict[KernelSource, bytes] = {}
    progress(0, len(jobs))
    try:
        start_or_run(work, "rocm-ep-compile", min(len(groups), cores), threads)
        for _ in groups:
            if isinstance(outcome := finished.get(), BaseException):
                raise outcome
            images |= outcome
            progress(len(images), len(jobs))
    finally:
        cancelled.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
    return images


def _share_out(jobs: Sequence[_Job], cores: int, kernels_per_unit: int) -> list[list[_Job]]:
    """Groups of about equal cost, as many for one core as for another.

    A kernel's cost is unknown, but is much like that of others with its headers, and grows with
    their size. So the kernels are sorted by those and dealt like cards, back and forth.
    """
    count = min(len(jobs), cores * math.ceil(len(jobs) / (cores * kernels_per_unit)))
    ordered = sorted(jobs, key=lambda job: (-sum(len(header.text) for header in job.headers.values()), job.key))
    groups: list[list[_Job]] = [[] for _ in range(count)]
    for index, job in enumerate(ordered):
        lap, seat = divmod(index, count)
        groups[-1 - seat if lap % 2 else seat].append(job)
    return groups


def _assemble(group: Sequence[_Job], translate: Callable[[str, str], str]) -> Unit:
    includes = dict.fromkeys(name for job in group for name in job.source.includes)
    lines = [f'#include "{name}"' for name in includes]
    for job in group:
        file = f"{job.source.symbol}.cu"
        lines += (f'#line 1 "{file}"', job.source.body if job.source.is_users else translate(file, job.source.body))
    headers = {name: translate(name, header.text) for job in group for name, header in job.headers.items()}
    return Unit("\n".join(lines) + "\n", headers, tuple(job.source.symbol for job in group))


def _hipify_or_raise(file: str, text: str) -> str:
    from rocm_ep._toolchain.hipify.translate import hipify

    translation = hipify(text)
    if translation.problems:
        raise CompileError("\n".join(problem.describe(file) for problem in translation.problems))
    return translation.text


def _build_unit(
    compiler: Compiler, unit: Unit, group: Sequence[_Job], cancelled: threading.Event
) -> dict[KernelSource, bytes]:
    image = compiler.compile(unit, cancelled)
    digest = hashlib.sha256(image).digest()
    cache.write_entry(_IMAGES, digest.hex(), image)
    for job in group:
        cache.write_entry(_KERNELS, job.key, digest)
    return {job.source: image for job in group}
