"""rocm-ep cache"""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from rocm_ep._base import cache_upkeep as upkeep
from rocm_ep._base.cache import cache_dir, make_private_folder
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.output import format_bytes, print_json, print_table, say

_MODEL_FOLDERS = ("zoo", "bench")


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove every entry. Fetched models stay.")] = False,
    limit: Annotated[
        str | None,
        typer.Option("--limit", metavar="SIZE", help="Keep the entries within this size, such as 20G. 0 stores none."),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Show, bound or clear the cache of kernels, plans and weights."""
    folder = cache_dir()
    if limit is not None:
        limit_bytes = _parse_size(limit)
        make_private_folder(folder)
        upkeep.write_limit(folder, limit_bytes)
        upkeep.trim(folder, limit_bytes)
    if clear:
        upkeep.clear(folder)

    counts, sizes = Counter[str](), Counter[str]()
    for file in upkeep.list_files(folder):
        counts[file.kind] += 1
        sizes[file.kind] += file.size
    models = {str(folder / name): size for name in _MODEL_FOLDERS if (size := _size_of(folder / name))}
    limit_bytes = upkeep.read_limit(folder)
    if as_json:
        kinds = {kind: {"entries": counts[kind], "bytes": sizes[kind]} for kind in sorted(counts)}
        report = {"bytes": sizes.total(), "limit_bytes": limit_bytes, "kinds": kinds, "model_folders": models}
        print_json({"folder": str(folder), **report})
        return
    say(f"{folder} holds {format_bytes(sizes.total())}, of at most {format_bytes(limit_bytes)}")
    if counts:
        rows = [(kind, str(counts[kind]), format_bytes(sizes[kind])) for kind in sorted(counts)]
        print_table(("Kind", "Entries", "Size"), rows, numeric=("Entries", "Size"))
    for path, size in models.items():
        say(f"{path} holds {format_bytes(size)} of models, outside that limit. You may delete it.")


def _parse_size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) *(?:([kmgt])i?)?b?", text.strip().lower())
    if not found:
        raise typer.BadParameter(f"{text!r} is not a size, such as 500M or 20G.", param_hint="--limit")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


def _size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
