"""Problems for the main loops that use an atom. Each has several tiles both ways, and ragged edges."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rocm_ep._base.targets import Target
from rocm_ep._compiler.selection.main_loops import CODE_BITS, AttentionLoop, DecodingLoop, GemmLoop, Operands
from rocm_ep._compiler.selection.tiles import GemmShape, Gemv, fitted
from rocm_ep._compiler.selection.winograd import OUTPUTS, POINTS, TAPS
from rocm_ep._graph.model import Array
from rocm_ep._runtime.selftest.solved_graph import SolvedGraph, Value

SPLITS = 3
_GEMV_ROWS, _GEMV_COLUMNS = 3, 24
_GEMV_CHUNKS = 304  # more than a block has threads
_WINDOW = 3
_IMAGE_WIDTH, _SLIDING_WIDTH = 3, 21
_BLOCK = 32  # weights that share a scale
_FEWEST_QUERIES, _KEYS = 70, 150
_DECODED_KEYS, _DECODED_HEAD = 300, 56  # for three blocks, and seven of eight lanes


def gemm(graph: SolvedGraph, loop: GemmLoop, target: Target) -> None:
    rows, columns, depth = _sizes(loop, target)
    if loop.operands is Operands.PATCHES:
        _convolution(graph, loop, (-(-rows // _IMAGE_WIDTH), _IMAGE_WIDTH), columns, depth)
    elif loop.operands is Operands.SLIDING:  # each tap has two steps
        _convolution(
            graph, loop, (-(-rows // _SLIDING_WIDTH), _SLIDING_WIDTH), columns, _WINDOW**2 * 16 * loop.unit.chunk
        )
    elif loop.operands is Operands.TRANSFORMED:  # a line has two runs, of which one overhangs
        _convolution(graph, loop, (-(-rows // 2), 2 * OUTPUTS - 1), columns, depth * TAPS // POINTS)
    elif isinstance(loop.tiling, Gemv) and loop.unit.dtype.kind == "f":
        _gated_layer(graph, loop, rows, columns, depth)
    elif loop.operands in CODE_BITS:
        _weighted(graph, loop, graph.input(graph.noise(rows, depth + -depth % _BLOCK, dtype=loop.unit.dtype)), columns)
    else:
        left, right = _operands(graph, loop, (rows, depth), (columns, depth))
        # A weight is packed along K and an input lies across it, and an atom has a load for each.
        second = graph.input(right.T) if loop.operands is Operands.TRANSPOSED else graph.constant(right.T)
        op_type = "MatMul" if left.dtype.kind == "f" else "MatMulInteger"
        graph.node(op_type, [graph.input(left), second], _product(left, right))


def attention(graph: SolvedGraph, loop: AttentionLoop) -> None:
    dtype, queries = loop.unit.dtype, max(_FEWEST_QUERIES, loop.tile.fewest_queries + 6)
    keys = _KEYS + -_KEYS % loop.unit.chunk * loop.keys_transposed  # so that they are copied as they lie
    query, key, value = (graph.noise(2, n, loop.head, dtype=dtype) for n in (queries, keys, keys))
    _attend(graph, query, key, value, keys_transposed=loop.keys_transposed)


def decoding(graph: SolvedGraph, loop: DecodingLoop) -> None:
    lengths = (_GEMV_ROWS, _DECODED_KEYS, _DECODED_KEYS)
    _attend(graph, *(graph.noise(2, n, _DECODED_HEAD, dtype=loop.dtype) for n in lengths), keys_transposed=False)


def _attend(graph: SolvedGraph, query: Array, key: Array, value: Array, *, keys_transposed: bool) -> None:
    dtype = query.dtype
    scores = np.einsum("bqd,bkd->bqk", query, key, dtype=np.float64)
    weights = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    turned = graph.input(key.transpose(0, 2, 1)) if keys_transposed else graph.transposed(graph.input(key), 0, 2, 1)
    step = graph.node("MatMul", [graph.input(query), turned], scores.astype(dtype))
    step = graph.node("Softmax", [step], weights.astype(dtype))
    graph.node("MatMul", [step, graph.input(value)], np.einsum("bqk,bkd->bqd", weights, value).astype(dtype))


def windows(images: Array) -> Array:
    """Of channels-last images that are padded to keep their size: image, row, column, channel and two taps."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return sliding_window_view(padded, (_WINDOW, _WINDOW), (1, 2))


def _sizes(loop: GemmLoop, target: Target) -> tuple[int, int, int]:
    """Rows, columns and depth. Each block takes more steps than it has stages."""
    tile, chunk = loop.tiling, loop.unit.chunk
    if isinstance(tile, Gemv):
        return _GEMV_ROWS, _GEMV_COLUMNS, _GEMV_CHUNKS * chunk
    steps = (tile.stages + 2) * SPLITS - 1 if loop.splits else tile.stages + 2
    rows, width, depth = tile.rows + 9, tile.columns, (steps * tile.chunks - 1) * chunk
    is_transposed = loop.operands is Operands.TRANSPOSED
    while (
        not (tile.winograd or tile.slides)
        and width > 8
        and not fitted(
            tile, GemmShape(loop.unit, 1, rows, 2 * width - 8, depth, is_transposed, False, has_weights=True), target
        )
    ):
        width //= 2  # LDS has room for the tile only where it is narrowed
    return rows, 2 * width - 8, depth


def _operands(graph: SolvedGraph, loop: GemmLoop, left: tuple[int, ...], right: tuple[int, ...]) -> tuple[Array, Array]:
    dtype = loop.unit.dtype
    a, b = graph.noise(*left, dtype=np.uint8 if loop.unit.unsigned_left else dtype), graph.noise(*right, dtype=dtype)
    if dtype.kind == "i":  # an odd sum, beyond float32's digits where K is long
        a.reshape(-1)[1 : a.size // 2], b[0] = np.iinfo(a.dtype).max, -127
    return a, b


def _product(left: Array, right: Array) -> Array:
    """Both run along K."""
    # Not @: this runs on a background thread, and OpenBLAS spins for ever if another thread forks meanwhile.
    sums: Array = np.einsum("ik,jk->ij", left.astype(np.float64), right.astype(np.float64))
    return sums.astype(left.dtype if left.dtype.kind == "f" else np.int32)


def _convolution(graph: SolvedGraph, loop: GemmLoop, size: tuple[int, int], filters: int, depth: int) -> None:
    """Channels come last in its input and its output, as between two convolutions."""
    chunk = loop.unit.chunk
    (height, width), channels = size, -(-depth // (_WINDOW**2 * chunk)) * chunk
    image, weights = _operands(graph, loop, (1, height, width, channels), (filters, channels, _WINDOW, _WINDOW))
    sums = _product(windows(image).reshape(height * width, -1), weights.reshape(filters, -1))
    result = graph.node(
        "Conv" if image.dtype.kind == "f" else "ConvInteger",
        [graph.transposed(graph.input(image), 0, 3, 1, 2), graph.constant(weights)],
        sums.T.reshape(1, filters, height, width),
        pads=(1, 1, 1, 1),
    )
    graph.transposed(result, 0, 2, 3, 1)


def _gated_layer(graph: SolvedGraph, loop: GemmLoop, rows: int, columns: int, depth: int) -> None:
    """One GEMV does all of it."""
    dtype = loop.unit.dtype
    x, gains = graph.noise(rows, depth, dtype=dtype), graph.noise(depth, dtype=dtype)
    normalized = x / np.sqrt(np.mean(np.square(x, dtype=np.float64), -1, keepdims=True)) * gains
    left = graph.node(
        "RMSNormalization", [graph.input(x), graph.constant(gains)], normalized.astype(dtype), epsilon=0.0
    )
    first, second = (_weighted(graph, loop, left, columns) for _ in range(2))
    graph.node("Sub", [first, second], first.array - second.array)


def _weighted(graph: SolvedGraph, loop: GemmLoop, left: Value, columns: int) -> Value:
    dtype, depth = loop.unit.dtype, left.array.shape[1]
    if (bits := CODE_BITS.get(loop.operands)) is None:
        weights = graph.noise(columns, depth, dtype=dtype)
        return graph.node("MatMul", [left, graph.constant(weights.T)], _product(left.array, weights))
    scales = graph.noise(columns, depth // _BLOCK, dtype=dtype)
    stored = graph.noise(columns, depth // _BLOCK, _BLOCK * bits // 8, dtype=np.uint8)
    codes = np.stack([stored & 15, stored >> 4], -1).reshape(columns, -1, _BLOCK) if bits == 4 else stored
    rows, level = left.array, 4 * (loop.operands is Operands.BY_BYTES)
    if level:
        blocks = rows.reshape(-1, _BLOCK).astype(np.float64)
        steps = abs(blocks).max(1, keepdims=True) / 127
        rows = (np.rint(blocks / steps) * steps).astype(dtype).reshape(rows.shape)
    answer = _product(rows, ((codes - 2.0 ** (bits - 1)) * scales[..., None]).reshape(columns, depth))
    inputs = [left, graph.constant(stored), graph.constant(scales)]
    sizes = {"K": depth, "N": columns, "bits": bits, "accuracy_level": level}
    return graph.node("MatMulNBits", inputs, answer, domain="com.microsoft", block_size=_BLOCK, **sizes)
