"""Which atom multiplies, and how its tiles lie in LDS."""

import enum
from dataclasses import dataclass

from rocm_ep._base.targets import Atom, Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32, INT8, INT32, DType

ATOM_SIZE = 16
CHUNK_BYTES = 16  # the widest access to memory
SUM_BYTES = 4
_LINE_BYTES = 128


class Transport(enum.Enum):
    """How tiles reach LDS. The value is its class in kernels/."""

    STAGED = "StagedTransport"  # through registers
    ASYNC = "AsyncTransport"


@dataclass(frozen=True)
class MatrixUnit:
    atom: Atom
    dtype: DType  # of its operands
    transport: Transport
    wave_size: int
    sum_type: DType = FLOAT32
    unsigned_left: bool = False  # the left operand's bytes are copied unsigned, and lose 128 as they are multiplied

    @property
    def is_staged(self) -> bool:
        return self.transport is Transport.STAGED

    @property
    def chunk(self) -> int:
        """The elements that a tile's copy moves at once."""
        return CHUNK_BYTES // self.dtype.itemsize

    def tile_bytes(self, rows: int, columns: int, *, across_k: bool = False) -> int:
        """As TileCopy lays it out for the atom: turned, swizzled, or else padded."""
        if not self.atom.reads_swizzled:
            return self.turned_bytes(rows, columns) if across_k else self.padded_bytes(rows, columns)
        whole_lines = columns * self.dtype.itemsize % _LINE_BYTES == 0 and (not across_k or self.dtype == FLOAT16)
        is_swizzled = whole_lines and not self.is_staged
        return rows * columns * self.dtype.itemsize if is_swizzled else self.padded_bytes(rows, columns)

    def gemm_tile_bytes(self, rows: int, columns: int, *, across_k: bool = False) -> int:
        if self.atom.outer_products:
            return self.padded_bytes(rows, columns) if across_k else self.turned_bytes(rows, columns)
        return self.tile_bytes(rows, columns, across_k=across_k)

    def padded_bytes(self, rows: int, columns: int) -> int:
        return rows * (columns // self.chunk | 1) * CHUNK_BYTES

    def turned_bytes(self, rows: int, columns: int) -> int:
        row_chunks, unskewed = columns // self.chunk, self.padded_bytes(self.chunk, rows)
        spread = max(_LINE_BYTES // CHUNK_BYTES // row_chunks, 1) * CHUNK_BYTES
        return row_chunks * (unskewed + (spread - unskewed) % _LINE_BYTES)


def sums_bytes(rows: int, columns: int) -> int:
    return rows * (columns * SUM_BYTES + CHUNK_BYTES)


def matrix_unit(target: Target, options: CompileOptions, result: DType) -> MatrixUnit:
    transport = Transport.ASYNC if target.async_copy else Transport.STAGED
    if result == INT32:
        return MatrixUnit(target.byte_atom, INT8, transport, target.wave_size, INT32)
    if result == FLOAT16 or (result == FLOAT32 and options.fp16_enable):
        return MatrixUnit(target.half_atom, FLOAT16, transport, target.wave_size)
    return MatrixUnit(
        (options.use_tf32 and target.tf32_atom) or target.float_atom, FLOAT32, transport, target.wave_size
    )
