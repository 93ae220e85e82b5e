import math

import pytest

from rocm_ep._tools.verify.search import fewest_differing, first_differing


@pytest.mark.parametrize("faulty", [{0}, {999}, {500}, {497, 500}, {0, 3, 7}, set(range(300, 700))], ids=len)
def test_a_fault_is_found_in_few_questions(faulty):
    asked = []

    def differs(nodes):
        asked.append(nodes)
        return faulty <= set(nodes)

    start = first_differing(range(1000), differs)
    assert start == list(range(max(faulty) + 1))
    assert fewest_differing(start, differs) == sorted(faulty)
    assert len(asked) <= 3 * math.log2(1000) + 12
