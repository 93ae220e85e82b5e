"""Counts the instructions that decide a kernel's speed, as they stand in its code."""

import re
from collections import Counter
from collections.abc import Iterable

# gfx9 and gfx10 name a width in words, and later ones in bits.
_GLOBAL_LOAD = re.compile(
    r"(?:global|buffer|flat)_load_(?:[us]?(byte|short)|dword(?:x(\d))?|(?:d16_(?:hi_)?)?[biu](\d+))"
)
_LDS_LOAD = re.compile(r"ds_(?:read|load)(2|_2addr)?(?:st64|_stride64)?_[biu](\d+)")
_LDS_STORE = re.compile(r"ds_(?:write|store)(2|_2addr)?(?:st64|_stride64)?_b(\d+)")
_MATRIX = re.compile(r"v_(?:dual_)?((?:mfma|wmma|dot\d)\w*?)(?:_e32|_e64)?\b")


def global_loads(listing: Iterable[str]) -> dict[int, int]:
    """By their width in bytes, widest first."""
    widths = []
    for line in listing:
        if found := _GLOBAL_LOAD.match(line):
            small, words, bits = found.groups()
            widths.append(int(bits) // 8 if bits else {"byte": 1, "short": 2}.get(small, 4 * int(words or 1)))
    return _widest_first(widths)


def lds_loads(listing: Iterable[str]) -> dict[int, int]:
    return _lds_accesses(_LDS_LOAD, listing)


def lds_stores(listing: Iterable[str]) -> dict[int, int]:
    return _lds_accesses(_LDS_STORE, listing)


def _lds_accesses(kind: re.Pattern[str], listing: Iterable[str]) -> dict[int, int]:
    """One that takes two addresses counts as two."""
    matches = filter(None, map(kind.match, listing))
    return _widest_first(int(found[2]) // 8 for found in matches for _ in range(2 if found[1] else 1))


def matrix_instructions(listing: Iterable[str]) -> dict[str, int]:
    """With the packed dot products, which stand in for them on some cards."""
    return dict(Counter(f"v_{name}" for line in listing for name in _MATRIX.findall(line)).most_common())


def _widest_first(widths: Iterable[int]) -> dict[int, int]:
    return dict(sorted(Counter(widths).items(), reverse=True))
