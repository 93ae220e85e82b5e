"""The command line that the build uses."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .tree import hipify_tree


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="hipify", description="Translate a folder of CUDA C++ to HIP.")
    parser.add_argument("source", type=Path, metavar="SRC_DIR")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT_DIR", required=True)
    options = parser.parse_args(arguments)
    try:
        results = hipify_tree(options.source, options.output, strict=True)
    except (OSError, ValueError) as error:
        print(f"hipify: error: {error}", file=sys.stderr)
        return 2
    for result in results:
        for problem in result.problems:
            print(problem.describe(str(result.source)), file=sys.stderr)
    return 1 if any(result.problems for result in results) else 0
