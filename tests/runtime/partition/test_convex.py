import graphlib
import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from rocm_ep._runtime.partition.convex import convex_groups


@st.composite
def graphs(draw, owners, size):
    count = draw(st.integers(0, size))
    needs = [draw(st.sets(st.integers(0, node - 1), max_size=3)) if node else set() for node in range(count)]
    return needs, [draw(st.sampled_from(owners)) for _ in range(count)]


def can_be_ordered(labels, needs):
    sorter = graphlib.TopologicalSorter()
    for node, needed in enumerate(needs):
        sorter.add(labels[node], *{labels[source] for source in needed} - {labels[node]})
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return False
    return True


@given(graphs("abcd", 24))
@settings(max_examples=300, deadline=None, database=None, derandomize=True)
def test_groups_run_in_order_and_no_two_can_be_joined(graph):
    needs, owners = graph
    groups = convex_groups(needs, owners)

    assert sorted(node for group in groups for node in group) == list(range(len(needs)))
    assert all(len({owners[node] for node in group}) == 1 for group in groups)
    labels = {node: number for number, group in enumerate(groups) for node in group}
    assert all(labels[source] <= labels[node] for node, needed in enumerate(needs) for source in needed)
    for first, second in itertools.combinations(range(len(groups)), 2):
        if owners[groups[first][0]] == owners[groups[second][0]]:
            assert not can_be_ordered({node: first if n == second else n for node, n in labels.items()}, needs)


@given(graphs("ab", 7))
@settings(max_examples=100, deadline=None, database=None, derandomize=True)
def test_two_owners_get_the_fewest_groups(graph):
    needs, owners = graph
    fewer = len(convex_groups(needs, owners)) - 1
    for labels in itertools.product(range(fewer), repeat=len(needs)) if needs else ():
        if len(set(zip(labels, owners, strict=True))) == len(set(labels)):
            assert any(labels[source] > labels[node] for node, needed in enumerate(needs) for source in needed)


def test_groups_with_no_path_between_them_are_joined():
    # Taking turns alone leaves two groups of a, or two of b, whichever starts.
    needs = [set(), set(), set(), set(), {2}, {3}]
    assert len(convex_groups(needs, "abcdab")) == 4


def test_a_long_alternating_chain():
    count = 3000
    groups = convex_groups([{node - 1} - {-1} for node in range(count)], [node % 2 for node in range(count)])
    assert groups == [[node] for node in range(count)]
