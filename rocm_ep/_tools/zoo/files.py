"""Writes a model's files."""

import tempfile
from pathlib import Path


def write_whole(destination: Path, content: bytes) -> None:
    """A file that exists is whole, wherever the writing is interrupted."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".partial-") as scratch:
        whole = Path(scratch) / destination.name
        whole.write_bytes(content)
        whole.replace(destination)
