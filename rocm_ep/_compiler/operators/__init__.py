"""The operators, a file to a family. `declaration.py` says how to write one."""

import importlib
import pkgutil

# Importing a family declares its operators.
for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
