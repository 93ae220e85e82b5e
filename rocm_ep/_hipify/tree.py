"""Translates a folder: files in parallel, and only what changed is written."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .translate import Problem, hipify

_SOURCE_SUFFIXES = frozenset(
    {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".def"}
)


@dataclass(frozen=True)
class FileResult:
    source: Path
    written: bool
    problems: tuple[Problem, ...]  # a file that has any is not written


def hipify_tree(source: Path, output: Path) -> tuple[FileResult, ...]:
    """Mirror `source` in `output`, with its C and C++ files translated and the others as they are."""
    if not source.is_dir():
        raise ValueError(f"{source} is not a folder.")
    output = output.resolve()
    if source.resolve().is_relative_to(output):
        raise ValueError(f"{output} holds the input, which is never overwritten. Name another output folder.")
    files = sorted(path for path in source.rglob("*") if path.is_file() and not path.resolve().is_relative_to(output))
    outputs = [output / path.relative_to(source) for path in files]
    workers = min(len(files), len(os.sched_getaffinity(0)))
    if workers < 2:
        return tuple(map(_hipify_file, files, outputs))
    with ProcessPoolExecutor(workers) as pool:
        return tuple(pool.map(_hipify_file, files, outputs))


def _hipify_file(source: Path, output: Path) -> FileResult:
    content = source.read_bytes()
    if source.suffix.lower() in _SOURCE_SUFFIXES:
        translation = hipify(content.decode(errors="surrogateescape"))
        if translation.problems:
            return FileResult(source, False, translation.problems)
        content = translation.text.encode(errors="surrogateescape")
    if output.is_file() and output.read_bytes() == content:
        return FileResult(source, False, ())
    output.parent.mkdir(parents=True, exist_ok=True)
    # An interrupted build must not leave half a file that looks up to date.
    partial = output.with_name(f".{output.name}.{os.getpid()}")
    partial.write_bytes(content)
    partial.replace(output)
    return FileResult(source, True, ())
