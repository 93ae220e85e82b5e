"""The headers that a kernel reaches under kernels/."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rocm_ep._base.errors import CompileError
from rocm_ep._toolchain.hipify.lexer import tokenize
from rocm_ep._toolchain.source import KernelSource


@dataclass(frozen=True)
class Header:
    text: str
    digest: str


class HeaderTree:
    """Reads each file once, so that one build sees one version of it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._headers: dict[str, Header] = {}

    def reached_by(self, source: KernelSource) -> dict[str, Header]:
        """By their paths under the root. An #include counts whatever #if surrounds it."""
        reached: dict[str, Header] = {}
        pending = [(name, source.symbol) for name in (*source.includes, *_quoted_includes(source.body))]
        while pending:
            name, includer = pending.pop()
            if name not in reached:
                reached[name] = self._read(name, includer)
                pending += ((included, name) for included in _quoted_includes(reached[name].text))
        return reached

    def _read(self, name: str, includer: str) -> Header:
        if name not in self._headers:
            path = PurePosixPath(name)
            if path.is_absolute() or ".." in path.parts:
                raise CompileError(f"{includer} includes {name!r}. Name a header by its path under {self._root}.")
            try:
                content = (self._root / path).read_bytes()
            except OSError as error:
                raise CompileError(
                    f"{includer} includes {name!r}, which cannot be read from {self._root} ({error.strerror}). "
                    "Correct the path, or reinstall rocm-ep."
                ) from error
            self._headers[name] = Header(content.decode(errors="replace"), hashlib.sha256(content).hexdigest())
        return self._headers[name]


def digest_folder(folder: Path, pattern: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob(pattern)):
        if path.is_file():
            digest.update(bytes(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


@functools.lru_cache(maxsize=256)
def _quoted_includes(text: str) -> tuple[str, ...]:
    if "include" not in text:
        return ()
    headers = (token["header"] for token in tokenize(text) if token.lastgroup == "include")
    return tuple(header[1:-1] for header in headers if header.startswith('"'))
