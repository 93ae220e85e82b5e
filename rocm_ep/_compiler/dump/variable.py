"""ROCM_EP_DUMP, with which any application dumps what it compiles."""

import hashlib
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from rocm_ep._base.errors import InputError

if TYPE_CHECKING:
    from rocm_ep._compiler.pipeline import Draft

_log = logging.getLogger("rocm_ep")


def dump_root() -> Path | None:
    return Path(folder) if (folder := os.environ.get("ROCM_EP_DUMP")) else None


def dump_under(root: Path, draft: "Draft", key: str) -> None:
    """`key` tells one plan from another. The application goes on if the dump fails."""
    from rocm_ep._compiler.dump.files import write_dump

    folder = root / f"{draft.target.name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
    try:
        write_dump(draft, folder)
    except InputError as error:
        _log.warning("ROCM_EP_DUMP has no effect. %s", error)
    else:
        _log.warning("ROCM_EP_DUMP: the stages of a partition of %d nodes are in %s", len(draft.graph.nodes), folder)
