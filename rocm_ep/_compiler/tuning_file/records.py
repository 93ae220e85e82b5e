"""The format of a tuning file. Users keep these, so every release must read every earlier format."""

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from rocm_ep._base.errors import Error

FORMAT = 1
DEFAULT = "default"  # the tiling of a product for which nothing beat the rules
LIBRARY = "library"  # the tiling of a convolution that the DNN library does
CONVOLUTION = "convolution"  # starts the product of such a record, whose rows are its batch, height and width, packed
SIZE_LIMIT = 1 << 16  # of each of those three
MOST_SPLITS = 1 << 10
_MOST_ROWS = 1 << 60
_LONGEST_NAME = 200


class DamagedError(Error):
    """Its message completes "The file cannot be used: "."""


class NewerFormatError(DamagedError):
    """The file may be sound, so it must be left as it is."""


@dataclass(frozen=True, order=True)
class Record:
    """The fastest way that was found for one product at one size."""

    product: str
    rows: int  # times the batch
    tiling: str
    splits: int
    microseconds: float
    default_microseconds: float

    @property
    def is_exact(self) -> bool:
        """It compares ours with the DNN library, for which any other shape would have to wait for a search."""
        return self.product.startswith(CONVOLUTION + " ")

    @property
    def size(self) -> str:
        """For people."""
        batch, height, width = self.rows // SIZE_LIMIT**2, self.rows // SIZE_LIMIT % SIZE_LIMIT, self.rows % SIZE_LIMIT
        return f"{batch}x{height}x{width}" if self.is_exact else str(self.rows)

    @property
    def reach(self) -> range:
        """The rows that it speaks for: those within a factor of the square root of two."""
        if self.is_exact:
            return range(self.rows, self.rows + 1)
        return range(math.isqrt(self.rows**2 // 2) + 1, math.isqrt(2 * self.rows**2) + 1)


def encode(target: str, records: Iterable[Record]) -> bytes:
    """A record a line, for people to read and compare."""
    items = [asdict(record) for record in sorted(records)]
    head = json.dumps({"format": FORMAT, "target": target, "sha256": _checksum(items)})
    lines = ",\n".join(f"  {json.dumps(item)}" for item in items)
    return f'{head[:-1]}, "records": [\n{lines}\n]}}\n'.encode()


def decode(target: str, content: bytes) -> tuple[Record, ...]:
    """Raises only DamagedError."""
    try:
        match json.loads(content):
            case {"format": int(number)} if number > FORMAT:
                raise NewerFormatError(f"a later release of rocm-ep wrote it, in format {number}")
            case {"format": 1, "target": str(named), "sha256": str(checksum), "records": list(items)}:
                if named != target:
                    raise DamagedError(f"it is for {named[:_LONGEST_NAME]!a}, not {target}")
                if checksum != _checksum(items):
                    raise DamagedError("its checksum is wrong")
                return tuple(map(_read_record, items))
    except (ValueError, RecursionError):
        raise DamagedError("it is not valid JSON") from None
    raise DamagedError("it is not a tuning file")


def _checksum(items: list[dict[str, object]]) -> str:
    """Of the values, so that a change of layout or of line endings does no harm."""
    return hashlib.sha256(json.dumps(items, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _read_record(item: object) -> Record:
    match item:
        case {"product": product, "rows": rows, "tiling": tiling, "splits": splits, **others}:
            own, default = others.get("microseconds"), others.get("default_microseconds")
            names_fit = all(type(name) is str and len(name) <= _LONGEST_NAME for name in (product, tiling))
            counts_fit = all(
                type(n) is int and 0 < n <= most for n, most in ((rows, _MOST_ROWS), (splits, MOST_SPLITS))
            )
            if names_fit and counts_fit:
                return Record(product, rows, tiling, splits, _read_time(own), _read_time(default))
    raise DamagedError("a record is malformed")


def _read_time(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < _MOST_ROWS:
        raise DamagedError("a record has no valid time")
    return float(value)
