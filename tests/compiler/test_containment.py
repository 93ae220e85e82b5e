"""A sequence or an optional never crosses the edge of a partition, in either host."""

import pytest

from tests.support.operators import noise
from tests.support.plugin import assert_runs_on_gpu, registered, session_options
from tests.support.small_models import CPU, SCALE, assert_same, on_device, reference
from tests.support.texts import from_text

pytestmark = pytest.mark.host_code

# Each has the nodes that must be on the CPU. Every model starts with `x = Neg(given)`.
CASES = {
    "a sequence is an output": (
        "(y, s) { [a] s = SequenceConstruct(x)  [b] t = SequenceAt(s, zero)  y = Relu(t)",
        {"a", "b"},
    ),
    "one of two is an output": (
        "(y, s) { [a] s = SequenceConstruct(x)  r = SplitToSequence(x)  y = SequenceAt(r, last)",
        {"a"},
    ),
    "a declined node reads it": (
        f"""(y) {{ [a] s = SplitToSequence(x)  [b] k = SequenceLength(s)  c = Greater(k, one)  [c] t = If(c) <
            then_branch = t () => (r) {{ row = SequenceAt(s, one)  r = {SCALE}(row) }},
            else_branch = e () => (o) {{ o = Identity(x) }}>  y = Relu(t)""",
        {"a", "b", "c"},
    ),
    "a declined node lies between its nodes": (
        f"""(y) {{ [a] s = SequenceConstruct(x)  [b] t = SequenceAt(s, zero)  [c] u = {SCALE}(t)
            [d] r = SequenceInsert(s, u)  [e] v = ConcatFromSequence<axis = 0>(r)  y = Relu(v)""",
        {"a", "b", "c", "d", "e"},
    ),
    "declined nodes come before and after": (
        f"""(y) {{ none = SequenceEmpty()  [a] u = {SCALE}(x)  s = SequenceInsert(none, u)  r = SequenceInsert(s, x)
            v = ConcatFromSequence<axis = 0>(r)  [b] y = {SCALE}(v)""",
        {"a", "b"},
    ),
    "an optional is an output": (
        "(y, o) { [a] o = Optional(x)  [b] t = OptionalGetElement(o)  y = Relu(t)",
        {"a", "b"},
    ),
    "it holds strings": (
        "(y) { [a] w = Cast<to = 8>(x)  [b] s = SequenceConstruct(w)  [c] k = SequenceLength(s)  y = Neg(k)",
        {"a", "b", "c"},
    ),
}


def model_of(text):
    return from_text(f"(float[n, 3] given) => {text.replace('{', '{ x = Neg(given) ', 1)} }}")


@pytest.mark.parametrize(("text", "on_cpu"), CASES.values(), ids=CASES)
def test_only_the_nodes_that_must_fall_back_do(device, text, on_cpu):
    model, feeds = model_of(text), {"given": noise(2, 3)}
    session = on_device(model, device)
    assert {item.node for item in session.get_placement() if item.provider == CPU} == on_cpu
    assert_same(session.run(None, feeds), reference(model).run(None, feeds))


@pytest.mark.parametrize("text", [text for text, _ in CASES.values()], ids=CASES)
def test_the_plugin_falls_back_too(device, text):
    with registered(device) as plugin:
        session = plugin.open(model_of(text), session_options(cpu_fallback=True))
        assert_runs_on_gpu(session, model_of(text), {"given": noise(2, 3)})


def test_the_plugin_takes_sequences_that_stay_inside(device):
    model = model_of("""(y) { none = SequenceEmpty()  rows = SplitToSequence(x)  n = SequenceLength(rows)
        all = Loop(n, yes, none) <body = b (int64 i, bool c, seq(float[]) s0) => (c1, s1) {
            c1 = Identity(c)  row = SequenceAt(rows, i)  s1 = SequenceInsert(s0, row, zero) }>
        o = Optional(all)  held = OptionalGetElement(o)  y = ConcatFromSequence<axis = 1>(held)""")
    with registered(device) as plugin:
        assert_runs_on_gpu(plugin.open(model), model, {"given": noise(4, 3)})


def test_an_excluded_node_takes_along_those_that_share_its_sequence(device):
    model = model_of("(y) { [a] s = SplitToSequence(x)  [b] t = SequenceAt(s, last)  y = Relu(t)")
    session, feeds = on_device(model, device, cpu_nodes="b"), {"given": noise(2, 3)}
    assert {item.node for item in session.get_placement() if item.provider == CPU} == {"a", "b"}
    assert_same(session.run(None, feeds), reference(model).run(None, feeds))


def test_the_plugin_takes_an_empty_optional(device):
    model = model_of("""(y) { k = Size(x)  c = Greater(k, three)  o = If(c) <
            then_branch = t () => (a) { a = Optional(x) },
            else_branch = e () => (b) { b = Optional<type = float[]>() }>
        y = OptionalHasElement(o)""")
    with registered(device) as plugin:
        for rows in (1, 2):
            assert_runs_on_gpu(plugin.open(model), model, {"given": noise(rows, 3)})
