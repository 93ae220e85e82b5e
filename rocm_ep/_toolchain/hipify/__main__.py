"""`python rocm_ep/_toolchain/hipify SRC_DIR -o OUT_DIR`, with nothing installed."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    # Import this folder as a package of its own, so that rocm_ep/__init__.py does not run.
    folder = Path(__file__).resolve().parent
    sys.path.insert(0, str(folder.parent))
    sys.dont_write_bytecode = True
    sys.exit(importlib.import_module(f"{folder.name}.command").main())
