"""Linear attention in one launch."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import FLOAT32
from rocm_ep._compiler.primitives.linear_recurrence import LinearRecurrence
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import power_of_two_at_least
from rocm_ep._compiler.symbolic.polynomial import bounds

_THREADS = 128
_MOST_LANES = 32
_VECTOR_LENGTH = 4
_VECTORS_FOR_A_LANE = 4


@generates(LinearRecurrence)
def linear_recurrence(environment: Environment, group: Group, primitive: LinearRecurrence) -> list[Launch]:
    depth, columns = bounds(primitive.depth.extent)[1], primitive.column.extent
    chains, vectors = Flat([primitive.sequence, primitive.head]), Flat([primitive.depth], widest(depth, _VECTOR_LENGTH))
    output, last, *history = primitive.outputs

    problem = ProblemWriter(environment, "linear_recurrence.cuh")
    problem.size("tokens", primitive.token.extent)
    problem.size("heads", primitive.head.extent)
    problem.size("columns", columns)
    problem.constant("DEPTH", depth)
    problem.constant("WIDTH", vectors.width)
    problem.constant("READERS", bounds(primitive.reader.extent)[1])
    problem.constant("IS_DELTA", primitive.rate is not None)
    problem.constant("IS_VALUE_MAJOR", primitive.is_value_major)
    problem.constant("HAS_HISTORY", bool(history))
    for name, tensor in zip(("output", "last", "history"), primitive.outputs, strict=False):
        problem.parameters.pointer(tensor, written=True, name=name)
    for tensor in history:
        problem.size("kept", tensor.shape[0])
    problem.type_alias("Output", environment.storage(output))
    problem.type_alias("State", environment.storage(last))

    chain, token, column = {chains.variable: "chain"}, {primitive.token: "token"}, {primitive.column: "column"}
    for name, line, names, value in (
        ("first", chain | column, {}, primitive.first),
        ("key", chain, token, primitive.key),
        ("decay", chain, token, primitive.decay),
        ("query", chain, token | {primitive.reader: "reader"}, primitive.query),
    ):
        problem.fetch(name, line, names | {vectors.variable: "vector"}, vectors.values(value, chains), FLOAT32)
    (bindings,) = chains.lanes()
    problem.function("value", chain | token | column, rewrite(primitive.value, bindings))
    problem.function("rate", chain | token, rewrite(primitive.rate or scalar.constant(1, FLOAT32), bindings))

    lanes = min(power_of_two_at_least(-(-depth // (vectors.width * _VECTORS_FOR_A_LANE))), _MOST_LANES)
    blocks = chains.elements * dims.ceil_div(columns, _THREADS // lanes)
    skeleton = f"LinearRecurrence<Problem, {_THREADS}, {lanes}>"
    return [problem.launch(skeleton, SimpleLoop.LINEAR_RECURRENCE, threads=_THREADS, blocks=blocks)]
