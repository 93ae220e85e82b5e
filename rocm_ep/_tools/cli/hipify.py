"""rocm-ep hipify"""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rocm_ep._base.errors import InputError
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.output import count_of, print_json, say


def hipify(
    source: Annotated[Path, typer.Argument(metavar="SRC", help="A folder of CUDA C++, or one file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="Where the translation goes.")],
    as_json: flags.Json = False,
) -> None:
    """Translate CUDA source to HIP, and list the lines that still need work."""
    from rocm_ep._toolchain.hipify.tree import hipify_tree

    try:
        results = hipify_tree(source, output)
    except ValueError as error:
        raise InputError(str(error)) from None
    problems = [(str(result.source), problem) for result in results for problem in result.problems]
    counts = Counter(problem.severity for _, problem in problems)
    translated, written = sum(result.translated for result in results), sum(result.written for result in results)
    if as_json:
        listed = [{"file": file, **asdict(problem)} for file, problem in problems]
        print_json({"files": len(results), "translated": translated, "written": written, "problems": listed})
    else:
        for file, problem in problems:
            say(problem.describe(file))
        say(
            f"Translated {translated:,} of {count_of(len(results), 'file')}, and wrote {written:,} to {output}: "
            f"{count_of(counts['error'], 'error')}, {count_of(counts['warning'], 'warning')}."
        )
    if counts["error"]:
        raise typer.Exit(1)
