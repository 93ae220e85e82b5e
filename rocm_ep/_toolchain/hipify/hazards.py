"""Finds code that will compile for AMD, and may then mean something else. Mostly it assumes a warp of 32 lanes."""

import re
from collections.abc import Iterator

from .lexer import call_punctuation, code_only, line_of, tokenize
from .problem import Problem

_FULL_MASK = re.compile(r"(?i)0xf{8}u?l*|~0u?l*|-1u?|\w*(?:full|all|final)\w*|__activemask\(\s*\)")
_WIDE = "gfx9 has waves of 64 lanes."
_PATTERNS = {
    re.compile(r"(?i)\b\w*warp_?(?:size|width|threads)\w*(?:[ \t]+|\s*[={]\s*)\(?32u?\b"): (
        f"a warp's size is fixed at 32, and {_WIDE} Use warpSize."
    ),
    re.compile(
        r"(?i)\b(?:threadIdx\s*\.\s*x|blockDim\s*\.\s*x|tid|thread_?(?:id|idx|index))\s*\)?\s*"
        r"(?:[%/]\s*32|&\s*(?:31|0x1f)|>>\s*5)u?\b"
    ): f"this counts 32 lanes to a warp, and {_WIDE} Use warpSize.",
    re.compile(r"\b__(?:ballot_sync|ballot|activemask)\s*\("): (
        f"this mask has 64 bits in HIP, since {_WIDE} Keep it in an unsigned long long, and count it with __popcll."
    ),
    re.compile(r"\b__CUDA_ARCH__\s*\)?\s*(?:[<>]|[=!]=)"): (
        "__CUDA_ARCH__ becomes __HIP_DEVICE_COMPILE__, which is 1, so this takes AMD for the oldest of GPUs."
    ),
}


def find_hazards(text: str) -> tuple[Problem, ...]:
    code = code_only(text)
    found = [(line_of(match), message) for pattern, message in _PATTERNS.items() for match in pattern.finditer(code)]
    return tuple(Problem(*item, "warning") for item in sorted({*found, *_warp_calls(code)}))


def _warp_calls(code: str) -> Iterator[tuple[int, str]]:
    for token in tokenize(code):
        if (
            not re.fullmatch(r"__(?:shfl\w*|all|any|ballot)_sync", token[0])
            or len(marks := call_punctuation(token)) < 3
        ):
            continue
        if not _FULL_MASK.fullmatch(code[marks[0].end() : marks[1].start()].strip()):
            yield line_of(token), f"{token[0]} loses its mask, so every active lane takes part."
        # A function that reads warpSize is taken to know of other widths.
        function_start = code.rfind("\n}", 0, token.start()) + 1
        if "shfl" in token[0] and len(marks) == 4 and "warpSize" not in code[function_start : marks[-1].end()]:
            yield line_of(token), f"{token[0]} spans the whole wave, and {_WIDE} Use warpSize, or pass a width of 32."
