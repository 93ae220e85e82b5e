"""Translates a folder: files in parallel, and only what changed is written."""

import codecs
import functools
import os
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .hazards import find_hazards
from .problem import Problem
from .project import Project, declared_names
from .translate import hipify

_SOURCE_SUFFIXES = frozenset(
    {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".def", ".hip", ".tpp"}
)
_SKIPPED_FOLDERS = frozenset({".git", ".hg", ".svn"})
_MARKER = ".hipified"  # tells an earlier output from one of the input's own folders
_RUNTIME_HEADER = "<hip/hip_runtime.h>"


@dataclass(frozen=True)
class FileResult:
    source: Path
    output: Path
    translated: bool  # it differs from its source
    written: bool
    problems: tuple[Problem, ...]


def hipify_tree(source: Path, output: Path, *, strict: bool = False) -> tuple[FileResult, ...]:
    """Mirror a folder or a file in `output`, with C and C++ translated and the rest as it is.

    `strict` is for our own build, which declares NVIDIA's API itself: no such name is excused for being declared,
    a file with an error is not written, and there are no warnings.
    """
    files, outputs = _pair_files(source, output)
    workers = min(len(files), len(os.sched_getaffinity(0)))
    with ExitStack() as stack:
        pool = stack.enter_context(ProcessPoolExecutor(workers)) if workers > 1 else None
        each = functools.partial(pool.map, chunksize=1 + len(files) // (8 * workers)) if pool else map
        project = None
        if not strict:
            beside = files if source.is_dir() else list(source.parent.iterdir())
            project = Project(frozenset().union(*each(_own_names, files)), frozenset(path.name for path in beside))
        return tuple(each(functools.partial(_hipify_file, project), files, outputs))


def _pair_files(source: Path, output: Path) -> tuple[list[Path], list[Path]]:
    if source.is_file():
        files, outputs = [source], [output / source.name if output.is_dir() else output]
    elif not source.is_dir():
        raise ValueError(f"{source} is not a folder or a file.")
    elif output.exists() and not output.is_dir():
        raise ValueError(f"{output} is a file, and {source} a folder. Name an output folder.")
    else:
        _claim_output(source.resolve(), output.resolve())
        files = sorted(_walk(source, output.resolve()))
        outputs = [output / path.relative_to(source) for path in files]
    inputs = {path.resolve() for path in files}
    for path in outputs:
        if path.parent.resolve() / path.name in inputs or (source.is_file() and path.resolve() in inputs):
            raise ValueError(f"{path} is part of the input, which is never overwritten. Name another output.")
    return files, outputs


def _claim_output(source: Path, output: Path) -> None:
    is_nested = output.is_relative_to(source) and not (output / _MARKER).exists()
    if source.is_relative_to(output) or (is_nested and output.exists() and any(output.iterdir())):
        raise ValueError(f"{output} holds input, which is never overwritten. Name another output folder.")
    if is_nested:
        output.mkdir(parents=True, exist_ok=True)
        (output / _MARKER).touch()


def _walk(folder: Path, output: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, except those that lead in a circle."""
    real = folder.resolve()
    if real == output or real in above:
        return
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.is_dir() and path.name not in _SKIPPED_FOLDERS:
            yield from _walk(path, output, (*above, real))


def _is_source(path: Path) -> bool:
    return path.suffix.lower() in _SOURCE_SUFFIXES


def _own_names(path: Path) -> frozenset[str]:
    names = declared_names(path.read_bytes().decode(errors="surrogateescape")) if _is_source(path) else ()
    return frozenset(name for name in names if name.lower().lstrip("_").startswith(("cu", "nv")))


def _hipify_file(project: Project | None, source: Path, output: Path) -> FileResult:
    content = original = source.read_bytes()
    problems: tuple[Problem, ...] = ()
    if _is_source(source) and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        problems = (Problem(1, "this file is UTF-16, which HIP's compiler does not read. Convert it to UTF-8."),)
    elif _is_source(source):
        cuda = content.decode(errors="surrogateescape")
        translation = hipify(cuda, project)
        text, problems = translation.text, translation.problems
        if project is not None:
            problems = tuple(sorted(dict.fromkeys(problems + find_hazards(cuda)), key=lambda problem: problem.line))
            text = _with_runtime_header(text) if source.suffix == ".cu" else text
        content = text.encode(errors="surrogateescape")
    if (problems and project is None) or (output.is_file() and output.read_bytes() == content):
        return FileResult(source, output, content != original, False, problems)
    output.parent.mkdir(parents=True, exist_ok=True)
    # An interrupted build must not leave half a file that looks up to date.
    partial = output.with_name(f".{output.name}.{os.getpid()}")
    partial.write_bytes(content)
    shutil.copymode(source, partial)
    partial.replace(output)
    return FileResult(source, output, content != original, True, problems)


def _with_runtime_header(text: str) -> str:
    """nvcc includes the runtime's header in every .cu file by itself, and hipcc does not."""
    first_include = re.search(r"^\ufeff?[ \t]*#[ \t]*include[ \t]*(\S+)", text, re.MULTILINE)
    if first_include and first_include[1] == _RUNTIME_HEADER:
        return text
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    end = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    return f"{mark}#include {_RUNTIME_HEADER}{end}#line 1{end}{text.removeprefix(mark)}"
