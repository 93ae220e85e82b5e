from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.polynomial import Symbol


def sizes(count):
    return [Symbol(f"n{i}", 0, 99).dim for i in range(count)]


def test_a_region_knows_only_what_was_known_when_it_began():
    a, b, c, d = sizes(4)
    outer = Checks(optimistic=True)
    outer.require_equal(c, d, "")
    inner = outer.nested()
    outer.require_equal(a, c, "")
    inner.require_equal(b, d, "")
    assert (outer.simplest(d), inner.simplest(d), inner.nested().simplest(d)) == (a, b, b)
    assert inner.holds(dims.equal(c, d))
    assert not inner.holds(dims.equal(a, c))
    assert not outer.same(b, d)
