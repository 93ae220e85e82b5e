"""What the kernels that use a matrix atom share."""

from dataclasses import dataclass

from rocm_ep._base.targets import Atom
from rocm_ep._compiler.codegen.launch import Environment
from rocm_ep._compiler.codegen.vectors import CHUNK_BYTES
from rocm_ep._compiler.primitives.build import static_shape
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32, INT8, INT32, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Loop, Packed, Tensor
from rocm_ep._compiler.symbolic.indexing import count, extents, flatten, index_of
from rocm_ep._compiler.symbolic.polynomial import Variable

ATOM_SIZE = 16
SUM_BYTES = 4
_LINE_BYTES = 128


@dataclass(frozen=True)
class MatrixUnit:
    atom: Atom
    dtype: DType  # of its operands
    transport: str
    wave_size: int
    sum_type: DType = FLOAT32
    unsigned_left: bool = False  # the left operand's bytes are copied unsigned, and lose 128 as they are multiplied

    @property
    def is_staged(self) -> bool:
        return self.transport == "StagedTransport"

    @property
    def chunk(self) -> int:
        """The elements that a tile's copy moves at once."""
        return CHUNK_BYTES // self.dtype.itemsize

    def tile_bytes(self, rows: int, columns: int, *, across_k: bool = False) -> int:
        """As TileCopy lays it out: swizzled, or else padded."""
        whole_lines = columns * self.dtype.itemsize % _LINE_BYTES == 0 and (not across_k or self.dtype == FLOAT16)
        is_swizzled = whole_lines and self.atom.reads_swizzled and not self.is_staged
        return rows * columns * self.dtype.itemsize if is_swizzled else self.padded_bytes(rows, columns)

    def padded_bytes(self, rows: int, columns: int) -> int:
        return rows * (columns // self.chunk | 1) * CHUNK_BYTES


def sums_bytes(rows: int, columns: int) -> int:
    return rows * (columns * SUM_BYTES + CHUNK_BYTES)


def matrix_unit(environment: Environment, result: Tensor) -> MatrixUnit:
    target = environment.target
    transport = "AsyncTransport" if target.async_copy else "StagedTransport"
    if result.dtype == INT32:
        return MatrixUnit(target.byte_atom, INT8, transport, target.wave_size, INT32)
    if result.dtype == FLOAT16 or (result.dtype == FLOAT32 and environment.fp16_enable):
        return MatrixUnit(target.half_atom, FLOAT16, transport, target.wave_size)
    return MatrixUnit(
        (environment.use_tf32 and target.tf32_atom) or target.float_atom, FLOAT32, transport, target.wave_size
    )


def packed(value: Expression, outer: Loop, inner: Loop, dtype: DType, unit: int = 1) -> tuple[Expression, Loop]:
    """A constant operand, laid out with `inner` last and padded to whole units. Also gives the padded inner loop."""
    outer = tuple(variable for variable in outer if variable in value.leaves)
    shape = static_shape((count(outer), count(inner)))
    assert shape is not None
    rows, length = shape
    position = Variable(length + -length % unit)
    tensor = Tensor((rows, position.extent), dtype, Packed(outer, inner, value), (0, 1))
    return read(tensor, (flatten(index_of(outer), extents(outer)), position.dim)), (position,)
