"""The cache's folder."""

import os
import shutil
import stat
import tempfile

from rocm_ep._base import cache_upkeep as upkeep
from rocm_ep._base.cache import cache_dir, make_private_folder
from rocm_ep._tools.doctor.findings import Diagnosis, ok, warning

_MOVE = "Set ROCM_EP_CACHE_DIR to a writable folder of your own."
_LEAST_FREE_BYTES = 1 << 30


def check_cache() -> Diagnosis:
    folder = cache_dir()
    try:
        make_private_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")
        status, free = folder.stat(), shutil.disk_usage(folder).free
    except OSError as error:
        return warning("Cache", f"{folder} cannot be written ({error.strerror}), so every start compiles", _MOVE)
    if status.st_uid not in (0, os.geteuid()):
        return warning("Cache", f"{folder} is another user's, whose entries are ignored", _MOVE)
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return warning(
            "Cache", f"other users may write {folder}, and so delete its entries", f"Run `chmod 700 {folder}`."
        )
    if free < _LEAST_FREE_BYTES:
        return warning(
            "Cache", f"the disk of {folder} has {free >> 20} MiB free", f"Run `rocm-ep cache --clear`. Or: {_MOVE}"
        )
    used = sum(file.size for file in upkeep.list_files(folder))
    return ok("Cache", f"{folder}, {used >> 20:,} of {upkeep.read_limit(folder) >> 20:,} MiB used")
