"""What ONNX Runtime's If, Loop and Scan accept beyond the plain case. Above all, what does not run cannot fail."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import noise
from tests.support.small_models import assert_runs_as_reference, on_device
from tests.support.texts import check, from_text, named

pytestmark = pytest.mark.host_code

# Valid only for one element, though the optimistic variant guesses 3 and then 5.
_CONTRADICTS_A_GUESS = "p = Add(x, w3)  q = Add(x, w5)  r = Concat<axis = 0>(p, q)"
_INVALID = "s = Shape(x)  t = Gather(s, three)  f = Cast<to = 1>(t)  r = Add(x, f)"
_WEIGHTS = {"w3": noise(3), "w5": noise(5), "w2": noise(2)}
_FROM_DATA = "m = ReduceMax<keepdims = 0>(x)  i0 = Cast<to = 7>(m)  c = Greater(i0, zero)"


def branching(then, otherwise="o = Neg(x)"):
    return f"If(c) <then_branch = t () => (r) {{ {then} }}, else_branch = e () => (o) {{ {otherwise} }}>"


def looping(step, outputs="y", turns="n"):
    return f"""{outputs} = Loop({turns}, yes, x) <body = b (int64 i, bool go, float[] v) => (on, w) {{
        on = Identity(go)  {step} }}>"""


@pytest.mark.parametrize("tested", ["ReduceMax<keepdims = 0>(w)", "Identity(w)"], ids=["scalar", "vector"])
def test_a_loop_with_no_condition_is_left_by_its_body(device, tested):
    model = from_text(
        f"""(float[n] x) => (y, js) {{ y, js = Loop(ten, , x) <body = b (int64 i, bool c, float[n] v) => (d, w, j) {{
        w = Mul(v, half)  m = {tested}  d = GreaterOrEqual(m, half)  j = Identity(i) }}> }}""",
        ten=10,
        half=0.5,
    )
    check(device, model, [np.float32([6, 3])], [np.float32([1e6])], [np.float32([0])])


@pytest.mark.parametrize("condition", ["n = Size(x)  c = Equal(n, one)", _FROM_DATA], ids=["size", "data"])
def test_a_guess_in_a_branch_refuses_nothing(device, condition):
    model = from_text(f"(float[n] x) => (y) {{ {condition}  y = {branching(_CONTRADICTS_A_GUESS)} }}", **_WEIGHTS)
    check(device, model, [np.float32([-1, -2])], [np.float32([2])])


@pytest.mark.ci
def test_a_guess_in_a_loop_refuses_nothing(device):
    step = f"{_CONTRADICTS_A_GUESS}  u = ReduceSum(r)  w = Add(v, u)"
    model = from_text(f"(float[k] x, int64 n) => (y) {{ {looping(step)} }}", **_WEIGHTS)
    check(device, model, [noise(4), 0], [noise(1), 2])


def test_a_guess_in_a_branch_does_not_fail_what_follows(device):
    """The sum is taken to be as long as x, and the reshape would then be invalid."""
    model = from_text(
        f"(float[n] x, float[k] z, bool c) => (y) {{ b = {branching('r = Add(x, z)')}  y = Reshape(b, pairs) }}",
        pairs=[2, 2],
    )
    check(device, model, [noise(4), noise(4), True], [noise(1), noise(4), True])


def test_the_rules_of_a_branch_of_another_rank_wait_for_its_condition(device):
    sides = branching("r = Reshape(x, pairs)", "o = Reshape(x, triple)")
    model = from_text(f"(float[n] x) => (y) {{ {_FROM_DATA}  y = {sides} }}", pairs=[2, 2], triple=[3])
    session = check(device, model, [np.float32([1, 2, 3, 4])], [np.float32([-1, -2, -3])])
    with pytest.raises(rocm_ep.Error, match="Reshape node"):
        session.run(None, named(model, np.float32([1, 2, 3])))


def test_an_invalid_branch_within_a_loop_fails_only_if_taken(device):
    step = f"c = Equal(i, two)  u = {branching(_INVALID)}  w = Add(v, u)"
    model = from_text(f"(float[k] x, int64 n) => (y) {{ {looping(step)} }}")
    session = check(device, model, [noise(3), 2])
    with pytest.raises(rocm_ep.Error, match=r"Gather node.*out of range"):
        session.run(None, named(model, noise(3), 3))


def test_an_invalid_body_fails_only_if_it_runs(device):
    model = from_text(
        f"""(float[k] x, int64 n) => (y, rows) {{
        y, rows = Loop(n, yes, x) <body = b (int64 i, bool go, float[] v) => (on, r, float[2] row) {{
            on = Identity(go)  {_INVALID}  row = Neg(w2) }}> }}""",
        **_WEIGHTS,
    )
    session = check(device, model, [noise(3), 0], [noise(2), -4])
    with pytest.raises(rocm_ep.Error, match=r"Gather node.*out of range"):
        session.run(None, named(model, noise(3), 1))


def test_a_carried_value_takes_its_rank_in_the_first_turn(device):
    model = from_text("""(float x, float[k] z, int64 n) => (y, rows) {
        y, rows = Loop(n, yes, x) <body = b (int64 i, bool go, float[] v) => (on, w, row) {
            on = Identity(go)  f = Cast<to = 1>(i)  scaled = Mul(z, f)  w = Add(v, scaled)  row = Neg(w) }> }""")
    session = check(device, model, *([np.float32(2), noise(3), n] for n in (1, 2, 5)))
    assert session.run(["y"], named(model, np.float32(2), noise(3), 0))[0].tolist() == 2


@pytest.mark.parametrize("condition", ["k = Size(x)  c = Equal(k, one)", "c = Less(n, three)"], ids=["size", "input"])
def test_a_rank_within_a_loop_depends_on_what_no_turn_changes(device, condition):
    sides = branching("r = ReduceMax<keepdims = 0>(v)", "o = Cos(v)")
    step = (
        f"{condition}  u = {sides}  s = Shape(u)  rank = Size(s)  f = CastLike(rank, v)  t = Add(u, f)  w = Add(v, t)"
    )
    model = from_text(f"(float[k] x, int64 n) => (y) {{ {looping(step)} }}")
    check(device, model, [noise(1), 2], [noise(4), 3])


_CHANGING_RANKS = {
    "a rank within the loop depends": f"""c = Equal(i, one)
        u = {branching("r = ReduceMax<keepdims = 0>(v)", "o = Cos(v)")}  w = Add(v, u)""",
    "a carried value changes its rank": "axes = Constant<value_ints = [0]>()  w = Unsqueeze(v, axes)",
}


@pytest.mark.parametrize(("reason", "step"), _CHANGING_RANKS.items(), ids=["branch", "carried"])
def test_a_rank_that_changes_from_turn_to_turn_falls_back(device, reason, step):
    model = from_text(f"(float[k] x, int64 n) => (y) {{ {looping(step)} }}")
    session = on_device(model, device)
    assert reason in session.get_placement()[0].reason
    assert_runs_as_reference(session, model, named(model, noise(4), 5))


def test_scan_8_stops_each_item_at_its_length(device):
    model = from_text(
        """(int64[b] lengths, float[b, 2] s, float[b, t, 2] x, float[b, t, 2] z) => (final, sums) {
        final, sums = Scan<num_scan_inputs = 2, directions = [0, 1], body = b (float[2] v, float[2] p, float[2] q) =>
            (float[2] w, float[2] row) { m = Mul(v, q)  w = Add(m, p)  row = Neg(w) }>(lengths, s, x, z) }""",
        opset=8,
    )
    arrays = [noise(3, 2), noise(3, 4, 2), noise(3, 4, 2, seed=1)]
    session = check(device, model, [[4, 1, 3], *arrays], [[2, 2, 2], *arrays])
    with pytest.raises(rocm_ep.Error, match="sequence_lens has 5, which is not from 1 to 4"):
        session.run(None, named(model, [4, 5, 1], *arrays))
