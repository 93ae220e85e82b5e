"""An LSTM with 8-bit weights, which quantises its input, and its state at every step."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.heads import precedes
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.quantization import quantized_by_range
from rocm_ep._compiler.operators.recurrent import declines_recurrent, new_layer
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.integer_contract import IntegerOperand, integer_contract
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.primitives.whole import Cell
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable


@operator("DynamicQuantizeLSTM", domain=MICROSOFT, types={FLOAT32}, declines=declines_recurrent)
def dynamic_quantize_lstm(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    w_scale: Tensor | None = None,
    w_zero_point: Tensor | None = None,
    r_scale: Tensor | None = None,
    r_zero_point: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
) -> Sequence[Tensor | None]:
    ctx.require_equal(r.rank, 3, "R has rank {} instead of {}")
    layer = new_layer(ctx, Cell.LSTM, x, r.shape[1], bias, lengths)
    directions, columns = layer.shape[0], layer.gate_units

    def checked(name: str, codes: Tensor, depth: Dim, *parameters: Tensor | None) -> list[Tensor]:
        ctx.require_shape(codes, (directions, depth, columns), name)
        result = [codes]
        for suffix, parameter in zip(("_scale", "_zero_point"), parameters, strict=True):
            result.append(ctx.given(parameter, name + suffix))
            ctx.require_shape(parameter, (directions, columns)[: max(result[-1].rank, 1)], name + suffix)
        return result

    of_input, of_state = (
        checked("W", w, x.shape[2], w_scale, w_zero_point),
        checked("R", r, layer.hidden, r_scale, r_zero_point),
    )
    steps = x if lengths is None else _up_to_the_longest(x, lengths)
    projected = _linear(reshaped(steps, (1, *x.shape)), of_input, 0, columns)
    return layer.run(projected, _linear, of_state, (initial_h, initial_c), peepholes)


def _up_to_the_longest(x: Tensor, lengths: Tensor) -> Tensor:
    """Steps that no sequence takes become zeros, so that they do not widen the range that is quantised."""
    longest = reduce(Reducer.MAXIMUM, (), lengths.shape, lambda _, at: scalar.cast(read(lengths, at), INT64))
    return compute(x.shape, x.dtype, lambda i: scalar.where(precedes(i[0], read(longest, ())), read(x, i), 0))


def _linear(rows: Tensor, quantized: Sequence[Tensor], first: Dim, count: Dim) -> Tensor:
    """[direction or 1, ..., K] times each direction's weights [direction, K, N]. An LSTM takes all N at once."""
    weights, scale, zero_point = quantized
    codes, row_scale, row_zero_point = quantized_by_range(rows, separate=1)
    loop, depth = new_variables((weights.shape[0], *rows.shape[1:-1], weights.shape[2])), Variable(weights.shape[1])
    at = index_of(loop)

    def of_column(parameter: Tensor, index: Index) -> Expression:
        return read(parameter, (index[0], index[-1])[: parameter.rank])

    left = IntegerOperand(read(codes, (*at[:-1], depth.dim)), read(row_zero_point, at[:1]))
    right = IntegerOperand(read(weights, (at[0], depth.dim, at[-1])), of_column(zero_point, at))
    sums = integer_contract(loop, (depth,), left, right)

    def element(index: Index) -> Expression:
        step = scalar.multiply(read(row_scale, index[:1]), of_column(scale, index))
        return scalar.multiply(scalar.cast(read(sums, index), FLOAT32), step)

    return compute(sums.shape, FLOAT32, element)
