"""Keeps weights in the cache by their content, so that each is stored once however many plans use it.

A pack is one entry of the cache, with weights that no other pack held when it was written. Its bytes are the number of
weights, the SHA-256 and the size of each, and then the weights. Its key is the digest of that table.
"""

import hashlib
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rocm_ep._base import cache
from rocm_ep._base.threads import in_parallel
from rocm_ep._plan.encoding import Extent

_KIND = "weights"
_COUNT = struct.Struct("<Q")
_ROW = struct.Struct("<32sQ")
# A pack is evicted whole, and takes a file descriptor while its plan waits to be loaded.
_MOST_BYTES = 128 << 20
_MOST_WEIGHTS = 4096


@dataclass(frozen=True)
class StoredWeights:
    packs: Mapping[str, cache.OpenEntry]  # by key, in the order in which the extents number them
    extents: Sequence[Extent]


def open_weights(keys: Sequence[str], extents: Sequence[Extent]) -> StoredWeights | None:
    """None if a pack is gone or damaged."""
    packs = {}
    for key in keys:
        if (pack := cache.open_entry(_KIND, key)) is None:
            return None
        packs[key] = pack
    return StoredWeights(packs, extents)


def store_weights(
    digests: Sequence[bytes], contents: Sequence[memoryview], other_bytes: int, confirm: Callable[[], None]
) -> StoredWeights | None:
    """Writes those that no pack holds yet. None if the cache cannot keep them all, and `other_bytes` too."""
    packs: dict[str, cache.OpenEntry] = {}
    places: dict[bytes, Extent] = {}
    missing = dict(zip(digests, contents, strict=True))

    def use(table: bytes, pack: cache.OpenEntry) -> None:
        offset = len(table)
        for digest, size in _rows(table):
            if missing.pop(digest, None) is not None:
                places[digest] = Extent(len(packs), offset, size)
            offset += size
        packs[_key(table)] = pack

    # Those that hold the most come first, so that the plan depends on few.
    tables = {table: sum(size for digest, size in _rows(table) if digest in missing) for table in _stored_tables()}
    for table in sorted(filter(tables.__getitem__, tables), key=tables.__getitem__, reverse=True):
        if any(digest in missing for digest, _ in _rows(table)) and (pack := cache.open_entry(_KIND, _key(table))):
            use(table, pack)

    size = sum(pack.size for pack in packs.values()) + sum(map(len, missing.values()))
    if missing and not cache.can_keep(size + other_bytes):
        return None

    def write(table: bytes) -> None:
        pieces = (missing[digest] for digest, _ in _rows(table))
        cache.write_entry(_KIND, _key(table), table, *pieces, replace=False, confirm=confirm)

    new_tables = [
        _COUNT.pack(len(group)) + b"".join(_ROW.pack(digest, len(missing[digest])) for digest in group)
        for group in _grouped(missing)
    ]
    cache.reserve([len(table) + sum(size for _, size in _rows(table)) for table in new_tables])
    in_parallel(write, new_tables, "rocm-ep-packs")
    for table in new_tables:
        if (pack := cache.open_entry(_KIND, _key(table))) is None:
            return None
        use(table, pack)
    return StoredWeights(packs, [places[digest] for digest in digests])


def _stored_tables() -> Iterator[bytes]:
    """They may be damaged. Then their keys open nothing."""
    for read in cache.peek_at_entries(_KIND):
        if len(head := read(0, _COUNT.size)) == _COUNT.size and (count := _COUNT.unpack(head)[0]) <= _MOST_WEIGHTS:
            size = _COUNT.size + count * _ROW.size
            if len(table := bytes(read(0, size))) == size:
                yield table


def _rows(table: bytes) -> Iterator[tuple[bytes, int]]:
    return _ROW.iter_unpack(table[_COUNT.size :])


def _key(table: bytes) -> str:
    return hashlib.sha256(table).hexdigest()


def _grouped(weights: Mapping[bytes, memoryview]) -> Iterator[list[bytes]]:
    group: list[bytes] = []
    size = 0
    for digest, content in weights.items():
        if group and (size + len(content) > _MOST_BYTES or len(group) == _MOST_WEIGHTS):
            yield group
            group, size = [], 0
        group.append(digest)
        size += len(content)
    if group:
        yield group
