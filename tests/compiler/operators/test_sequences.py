"""Sequences and optionals that stay within the GPU's partition."""

import re

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import gpu_session, noise
from tests.support.texts import check, from_text, named

pytestmark = pytest.mark.host_code


def test_unbinding_takes_one_kernel(device):
    model = from_text("""(float[n, 4, 2] x) => (y) {
        parts = SplitToSequence<axis = -1, keepdims = 0>(x)
        same = SplitToSequence<axis = -1, keepdims = 0>(x, one)
        a = SequenceAt(parts, zero)  b = SequenceAt(same, last)  y = Sub(a, b) }""")
    assert check(device, model, [noise(3, 4, 2)]).get_stats()["launches"] == 1


@pytest.mark.ci
def test_a_list_of_different_shapes_at_positions_from_data(device):
    model = from_text("""(float[a, b] x, float[c, b] y, int64 p, int32 q) => (at, count, joined, moved, rest) {
        z = Neg(x)  list = SequenceConstruct(x, y, z)  at = SequenceAt(list, p)
        longer = SequenceInsert(list, y, q)  count = SequenceLength(longer)
        joined = ConcatFromSequence<axis = 0>(longer)  moved = SequenceAt(longer, p)
        shorter = SequenceErase(longer, p)  shortest = SequenceErase(shorter)
        rest = ConcatFromSequence<axis = -2>(shortest) }""")
    places = ((0, 0), (1, 3), (-1, -3), (2, 1), (-3, -1))
    sizes = ((2, 5), (4, 0), (1, 1))
    check(device, model, *([noise(a, 3), noise(c, 3, seed=1), p, np.int32(q)] for p, q in places for a, c in sizes))


def test_a_list_at_fixed_positions_may_mix_ranks(device):
    model = from_text("""(float[n] x, float[n, 2] m, int64 p) => (a, b, c, stack) {
        none = SequenceEmpty()  s1 = SequenceInsert(none, x)  s2 = SequenceInsert(s1, m, zero)
        twice = Add(x, x)  s3 = SequenceInsert(s2, twice, two)  same = Identity(s3)
        a = SequenceAt(same, zero)  s4 = SequenceErase(s3, zero)  b = SequenceAt(s4, last)
        chosen = SequenceAt(s3, p)  c = Neg(chosen)  stack = ConcatFromSequence<axis = -1, new_axis = 1>(s4) }""")
    check(device, model, *([noise(3), noise(3, 2), p] for p in (0, 1, -1)))


@pytest.mark.ci
def test_a_long_list_at_a_position_from_data(device):
    lengths = np.arange(40) % 3
    model = from_text(
        "(float[n, 2] x, int64 p) => (y) { s = SplitToSequence(x, lengths)  y = SequenceAt(s, p) }", lengths=lengths
    )
    check(device, model, *([noise(lengths.sum(), 2), p] for p in (0, 1, 17, 38, -2)))


def test_splitting_by_a_length_from_data(device):
    model = from_text("""(float[a, n] x, int64 each, int64 p) => (count, piece, whole, column, turned) {
        s = SplitToSequence<axis = 1>(x, each)  count = SequenceLength(s)  piece = SequenceAt(s, p)
        whole = ConcatFromSequence<axis = 1>(s)
        columns = SplitToSequence<axis = 1>(x)  column = SequenceAt(columns, p)
        turned = ConcatFromSequence<axis = 0>(columns) }""")
    check(
        device, model, *([noise(2, n), each, p] for n, each, p in ((7, 3, -1), (6, 2, 1), (5, 1 << 20, 0), (4, 1, 3)))
    )


@pytest.mark.ci
def test_splitting_by_any_number_of_lengths(device):
    model = from_text("""(float[2, n] x, int64[k] lengths, int64 p) => (piece, rest) {
        s = SplitToSequence<axis = 1, keepdims = 0>(x, lengths)  piece = SequenceAt(s, p)
        fewer = SequenceErase(s, p)  rest = ConcatFromSequence<axis = 1>(fewer) }""")
    runs = (([3, 0, 4, 1], 2), ([0, 5], 1), ([1, 2] * 50, -1))
    session = check(device, model, *([noise(2, sum(lengths)), lengths, p] for lengths, p in runs))
    for lengths, message in (([3, 3], "add up to 6 instead of 5"), ([6, -1], "-1 is negative")):
        with pytest.raises(rocm_ep.Error, match=message):
            session.run(None, named(model, noise(2, 5), lengths, 0))


def appending(step, result="y = ConcatFromSequence<axis = 0>(all)", first="SequenceEmpty()"):
    """`step` makes `s1` of `s0`, and may use the turn `i`, and `h1`, which is carried too."""
    return from_text(f"""(float[a, 4] x, int64 n) => (y, count) {{ first = {first}
        h, all = Loop(n, yes, x, first) <body = b (int64 i, bool c, float[a, 4] h0, seq(float[]) s0) => (c1, h1, s1) {{
            c1 = Identity(c)  h1 = Cos(h0)  {step} }}>
        count = SequenceLength(all)  {result} }}""")


_SLICE = "axes = Constant<value_ints = [0]>()  start = Unsqueeze(i, axes)  end = Add(start, one)"
_ONLY_ADDING = {
    "one": "s1 = SequenceInsert(s0, h1)",
    "two": "k = SequenceLength(s0)  t = SequenceInsert(s0, h0, k)  u = SequenceAt(t, last)  s1 = SequenceInsert(t, u)",
    "a slice": f"{_SLICE}  row = Slice(h1, start, end)  s1 = SequenceInsert(s0, row)",
    "sometimes": """r = Mod(i, three)  skips = Equal(r, one)  s1 = If(skips) <
        then_branch = t () => (same) { same = Identity(s0) },
        else_branch = e () => (more) { more = SequenceInsert(s0, h1) }>""",
    "in an inner loop": """s1 = Loop(two, yes, s0) <body = inner (int64 j, bool d, seq(float[]) t0) => (d1, t1) {
        d1 = Identity(d)  f = Cast<to = 1>(j)  v = Add(h1, f)  t1 = SequenceInsert(t0, v) }>""",
}


@pytest.mark.parametrize("step", _ONLY_ADDING.values(), ids=_ONLY_ADDING)
def test_a_loop_that_only_appends_copies_nothing(device, step, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_EP_DUMP", str(tmp_path))
    check(device, appending(step), *([noise(20, 4), n] for n in (1, 5, 20)))
    (primitives,) = (path.read_text() for path in tmp_path.glob("*/2-primitives.txt"))
    assert len(re.findall(r"\bt\d+ = t\d+, ", primitives)) == 1, "the loop carries more than h"


_AFTER_READING = """started = Greater(i, zero)  v = If(started) <
        then_branch = t () => (sum) { before = SequenceAt(s0, last)  sum = Add(before, h1) },
        else_branch = e () => (same) { same = Identity(h1) }>  s1 = SequenceInsert(s0, v)"""


@pytest.mark.parametrize("first", ["SequenceEmpty()", "SequenceConstruct(x, x)"])
def test_a_loop_that_reads_the_last_element_carries_only_that(device, first, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_EP_DUMP", str(tmp_path))
    check(device, appending(_AFTER_READING, first=first), *([noise(3, 4), n] for n in (1, 2, 5)))
    (primitives,) = (path.read_text() for path in tmp_path.glob("*/2-primitives.txt"))
    assert re.search(r"giving .*\[max\(input1\[0\], 0\), 4\*x\.0\]", primitives), "there is no row for each turn"


_COPYING = {
    "in front": "s1 = SequenceInsert(s0, h1, zero)",
    "of growing size": f"{_SLICE}  rows = Slice(h1, axes, end)  s1 = SequenceInsert(s0, rows)",
    "after reading the first": _AFTER_READING.replace("last", "zero"),
    "as a window": """t = SequenceInsert(s0, h1)  k = SequenceLength(t)  full = Greater(k, two)  s1 = If(full) <
        then_branch = t () => (fewer) { fewer = SequenceErase(t, zero) },
        else_branch = e () => (same) { same = Identity(t) }>""",
}


@pytest.mark.ci
@pytest.mark.parametrize("step", _COPYING.values(), ids=_COPYING)
def test_a_loop_that_does_more_with_its_sequence(device, step):
    check(device, appending(step), *([noise(3, 4), n] for n in (1, 2, 5)))


def test_appending_to_what_is_there_in_any_number_of_turns(device):
    model = appending(
        _ONLY_ADDING["one"], "y = ConcatFromSequence<axis = 1, new_axis = 1>(all)", "SplitToSequence(x, a)"
    )
    model.graph.node.insert(0, from_text("() => (a) { a = Size(x) }").graph.node[0])
    check(device, model, *([noise(2, 4), n] for n in (0, 1, 19)))


def test_a_guess_that_slices_are_whole_is_checked(device):
    check(device, appending(_ONLY_ADDING["a slice"]), [noise(2, 4), 4])


def test_a_loop_carries_a_list_of_states_and_reads_an_outer_sequence(device):
    model = from_text("""(float[n] x, float[k, n] m) => (a, b) { rows = SplitToSequence<keepdims = 0>(m)
        count = SequenceLength(rows)  first = SequenceConstruct(x, m)
        states = Loop(count, yes, first) <body = b (int64 i, bool c, seq(float[]) s0) => (c1, s1) {
            c1 = Identity(c)  row = SequenceAt(rows, i)  u = SequenceAt(s0, zero)  v = SequenceAt(s0, one)
            u1 = Add(u, row)  v1 = Mul(v, u)  s1 = SequenceConstruct(u1, v1) }>
        a = SequenceAt(states, zero)  b = SequenceAt(states, one) }""")
    check(device, model, [noise(3), noise(4, 3)], [noise(2), noise(0, 2)])


@pytest.mark.ci
def test_branches_give_sequences_of_different_lengths(device):
    model = from_text("""(float[n, 2] x, bool c, bool d) => (count, y) { s = If(c) <
            then_branch = t () => (a) { a = SplitToSequence(x, two) },
            else_branch = e () => (b) { b = If(d) <
                then_branch = tt () => (none) { none = SequenceEmpty() },
                else_branch = ee () => (pair) { z = Concat<axis = 0>(x, x)  pair = SequenceConstruct(x, z) }> }>
        count = SequenceLength(s)  more = SequenceInsert(s, x)  y = ConcatFromSequence<axis = 0>(more) }""")
    check(device, model, *([noise(5, 2), c, d] for c in (True, False) for d in (True, False)))


@pytest.mark.ci
def test_mapping_a_list_and_a_sequence_of_any_length(device):
    body = """body = b (float[] v, float[] w, float[] u) => (float[] sum, int64 size) {
        t = Add(v, w)  sum = Mul(t, u)  size = Size(v) }"""
    model = from_text(f"""(float[n, 2] x, float[2] b) => (y, sizes, z) {{
        s = SplitToSequence(x, two)  sums, counts = SequenceMap<{body}>(s, b, s)
        y = ConcatFromSequence<axis = 0>(sums)  sizes = ConcatFromSequence<axis = 0, new_axis = 1>(counts)
        list = SequenceConstruct(x, b)  mixed, unused = SequenceMap<{body}>(list, b, list)
        z = SequenceAt(mixed, last) }}""")
    check(device, model, [noise(5, 2), noise(2)], [noise(1, 2), noise(2)])


def test_optionals_through_branches_and_loops(device):
    model = from_text("""(float[n] x, bool c, int64 turns) => (has, none_has, y, z) {
        nothing = Optional<type = float[]>()  none_has = OptionalHasElement(nothing)
        o = If(c) <
            then_branch = t () => (a) { twice = Add(x, x)  a = Optional(twice) },
            else_branch = e () => (b) { b = Optional<type = float[]>() }>
        has = OptionalHasElement(o)
        sum = Loop(turns, yes, o) <body = b (int64 i, bool go, optional(float[]) p) => (on, q) {
            on = Identity(go)  started = OptionalHasElement(p)  v = If(started) <
                then_branch = tt () => (more) { held = OptionalGetElement(p)  more = Add(held, x) },
                else_branch = ee () => (same) { same = Identity(x) }>
            q = Optional(v) }>
        y = OptionalGetElement(sum)
        list = SequenceConstruct(x, y)  wrapped = Optional(list)  again = OptionalGetElement(wrapped)
        z = ConcatFromSequence<axis = 0>(again) }""")
    session = check(device, model, [noise(3), True, 0], [noise(3), False, 1], [noise(2), True, 3], [noise(4), False, 3])
    with pytest.raises(rocm_ep.Error, match=r"OptionalGetElement.*the optional is empty"):
        session.run(None, named(model, noise(3), False, 0))


@pytest.mark.ci
def test_invalid_positions_and_shapes_are_named(device):
    model = from_text("""(float[a, b] x, float[c, d] y, int64 p) => (z) { s = SplitToSequence(x)
        t = SequenceInsert(s, y, p)  u = SequenceErase(t, last)  z = ConcatFromSequence<axis = 0>(u) }""")
    session = gpu_session(model, device)
    for values, message in (
        ((noise(2, 3), noise(1, 3), 3), "position 3 is out of range for a sequence of 2"),
        ((noise(2, 3), noise(1, 3), -3), "position -3 is out of range"),
        ((noise(2, 3), noise(1, 4), 0), "sizes 3 and 4 differ"),
        ((noise(0, 3), noise(1, 3), 0), "the sequence is empty"),
    ):
        with pytest.raises(rocm_ep.Error, match=message):
            session.run(None, named(model, *values))
    assert session.run(None, named(model, noise(2, 3), noise(0, 7), 0))[0].tolist() == noise(2, 3)[:1].tolist()
