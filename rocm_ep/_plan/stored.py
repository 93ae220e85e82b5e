"""Plans in the cache. Their large weights lie in packs, from which the provider library reads them itself."""

import json
import struct
from collections.abc import Callable, Collection, Sequence

from rocm_ep._base import cache
from rocm_ep._base.errors import CompileError
from rocm_ep._graph.model import Array
from rocm_ep._plan.encoding import Bytes, Extent, WeightFile, join_plan, names_files, padded, sort_constants, split_plan
from rocm_ep._plan.packs import StoredWeights, open_weights, store_weights
from rocm_ep._plan.program import Plan

_KIND = "plans"
_SIZES = struct.Struct("<2Q")  # of the lists of packs, extents and main loops, and of the body. The constants follow.
_FEWEST_PACKED_BYTES = 1 << 20  # less is not worth a file


class _LinkedBlob(bytes):
    """A blob that names packs. While this object lives they stay open, so that no eviction can spoil it.

    A copy of its bytes loads too, in any process of the same user: for certain while this object lives, and
    afterwards for as long as the packs stay in the cache.
    """

    body: Bytes
    constants: Bytes
    weights: StoredWeights


def find_plan(key: str) -> tuple[bytes, list[str]] | None:
    """The blob and its main loops, unless the plan or any of its weights is gone or damaged."""
    if (entry := cache.read_entry(_KIND, key)) is None:
        return None
    index_size, body_size = _SIZES.unpack_from(entry)
    index, rest = entry[_SIZES.size :][:index_size], entry[_SIZES.size + index_size :]
    keys, extents, main_loops = json.loads(bytes(index))
    weights = open_weights(keys, [Extent(*extent) for extent in extents])
    return None if weights is None else (_link(rest[:body_size], rest[body_size:], weights), main_loops)


def store_weights_ahead(constants: Sequence[Array], digests: Sequence[bytes], confirm: Callable[[], None]) -> None:
    """The slow part of `store_plan`, which need not wait for the kernels."""
    _, large, _ = sort_constants(constants)
    if sum(map(len, large.values())) >= _FEWEST_PACKED_BYTES and cache.is_storing(_KIND):
        store_weights([digests[position] for position in large], list(large.values()), 0, confirm)


def store_plan(
    key: str, plan: Plan, main_loops: Collection[str], digests: Sequence[bytes], confirm: Callable[[], None]
) -> bytes:
    """Returns the blob, which holds its weights if the cache cannot. `digests` has the SHA-256 of each constant.

    `confirm` is as in `cache.write_entry`.
    """
    parts = split_plan(plan)
    large = list(parts.large.values())
    weights: StoredWeights | None = None
    if sum(map(len, large)) < _FEWEST_PACKED_BYTES:
        constants, weights = b"".join(padded([*parts.small, *large])), StoredWeights({}, ())
    else:
        constants = b"".join(padded(parts.small))
        if cache.is_storing(_KIND):
            weights = store_weights([digests[n] for n in parts.large], large, len(parts.body) + len(constants), confirm)
    if weights is not None:
        index = json.dumps([list(weights.packs), weights.extents, sorted(main_loops)]).encode()
        cache.write_entry(
            _KIND, key, _SIZES.pack(len(index), len(parts.body)), index, parts.body, constants, confirm=confirm
        )
        if all(pack.path.exists() for pack in weights.packs.values()):  # making room for one may evict another
            return _link(parts.body, constants, weights)
    return join_plan(parts.body, padded([*parts.small, *large]))


def self_contained(blob: Bytes) -> Bytes:
    """The blob with its weights in it, as `encode_plan` gives it. It takes the very object that this module gave."""
    if not isinstance(blob, _LinkedBlob):
        if names_files(blob):
            raise ValueError("A copy of a blob cannot be made self-contained.")
        return blob
    packs = list(blob.weights.packs.values())
    try:
        large = [packs[extent.file].read(extent.offset, extent.size) for extent in blob.weights.extents]
    except OSError as error:
        raise CompileError(f"Cannot read the weights in the cache: {error}. Compile the model again.") from None
    return join_plan(blob.body, [blob.constants, *padded(large)])


def _link(body: Bytes, constants: Bytes, weights: StoredWeights) -> bytes:
    if not weights.packs:
        return join_plan(body, [constants])
    files = [
        WeightFile(pack.names, pack.status.st_ino, pack.status.st_size, pack.status.st_mtime_ns)
        for pack in weights.packs.values()
    ]
    blob = _LinkedBlob(join_plan(body, [constants], files, weights.extents))
    blob.body, blob.constants, blob.weights = body, constants, weights
    return blob
