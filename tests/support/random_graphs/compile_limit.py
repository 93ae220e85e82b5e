"""A limit on the compiler's work. It counts Python's calls, which a busy machine does not change."""

import sys

import pytest
from onnx import AttributeProto

from tests.support.stages import draft

_CALLS_FOR_ANY_GRAPH = 2_000_000
_CALLS_FOR_EACH_OPERAND = 20_000


def assert_compiles_within_limit(proto, **options):
    """Both variants, as far as their kernels' source. A compile is stopped at the limit, so it cannot hang."""
    limit = _CALLS_FOR_ANY_GRAPH + _CALLS_FOR_EACH_OPERAND * _operands(proto.graph)
    calls, tracer = 0, sys.gettrace()

    def count(frame, event, argument):
        nonlocal calls
        calls += 1
        if calls > limit:
            pytest.fail(f"the compile of {_operands(proto.graph)} operands took more than {limit:,} calls", False)

    sys.settrace(count)
    try:
        draft(proto, complete=True, **options)
    finally:
        sys.settrace(tracer)


def _operands(graph):
    bodies = (item.g for node in graph.node for item in node.attribute if item.type == AttributeProto.GRAPH)
    return sum(len(node.input) for node in graph.node) + sum(map(_operands, bodies))
