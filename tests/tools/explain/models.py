"""Models with subgraphs."""

from tests.support.trees import staircase_text

# The branches reuse the names `t`, `r` and `first`.
NESTED = """g (float[n, 8] x, bool c, int64 turns) => (float[n, 8] y) <float[1] two = {2}> {
    [before] a = Softmax(x)
    [pick] y = If(c) <
        then_branch = t () => (float[n, 8] r) {
            [first] t = Exp(a)
            [repeat] r = Loop(turns, "", t) <body = b (int64 i, bool go, float[n, 8] v) => (bool on, float[n, 8] w) {
                on = Identity(go)
                u = Mul(v, two)
                w = Add(u, a)
            }>
        },
        else_branch = e () => (float[n, 8] r) { [first] t = Exp(x)
            unused = Neg(t)
            r = Tanh(t) }
    >
}"""

DECLINED = NESTED.replace("u = Mul(v, two)", f"[scale] u = {staircase_text(8)}(v)")

DECIDED = """g (float[4, 8] x) => (float[4, 8] y) <int64[1] four = {4}> {
    rows = Shape<end = 1>(x)
    c = Equal(rows, four)
    [pick] y = If(c) <
        then_branch = t () => (float[4, 8] r) { r = Exp(x) },
        else_branch = e () => (float[4, 8] r) { [dead] r = Tanh(x) }
    >
}"""
