import pytest

import rocm_ep
from rocm_ep._runtime.partition.exclusions import read_list, write_list
from tests.support.plugin import assert_runs_on_gpu, registered, session_options
from tests.support.small_models import CPU, WHOLE, assert_runs_as_reference, feeds, no_fallback, on_device

pytestmark = pytest.mark.host_code

BRANCHING = """branching (float[n, 3] x, float[3] b, bool c) => (float[n, 3] y) {
    total = Add(x, b)
    [choose] y = If(c) <
        then_branch = yes () => (float[n, 3] r) { [inner] r = Relu(total) },
        else_branch = no () => (float[n, 3] r) { r = Neg(total) }
    >
}"""


def on_the_cpu(session):
    return {item.node or item.op_type: item.reason for item in session.get_placement() if item.provider == CPU}


@pytest.mark.parametrize(
    ("option", "value"),
    [("cpu_nodes", "relu"), ("cpu_nodes", " #1 ,"), ("cpu_nodes", ["relu"]), ("cpu_op_types", '["Relu"]')],
)
def test_a_named_node_runs_on_the_cpu(device, option, value):
    session = on_device(WHOLE, device, **{option: value})
    assert on_the_cpu(session) == {"relu": f"{device.provider}: the option {option} names it"}
    assert_runs_as_reference(session, WHOLE, feeds())
    assert session.get_stats()["launches"] == 1


@pytest.mark.parametrize("option", [{"cpu_nodes": "inner"}, {"cpu_op_types": "Neg"}])
def test_a_node_in_a_subgraph_takes_its_owner_along(device, option):
    (reason,) = on_the_cpu(on_device(BRANCHING, device, **option)).values()
    assert "names it" in reason


def test_the_plugin_takes_the_same_options(device, capfd):
    with registered(device) as plugin:
        assert_runs_on_gpu(plugin.open(WHOLE, session_options(cpu_fallback=True), cpu_nodes="relu"), WHOLE, feeds())
    assert "1 x Relu: the option cpu_nodes names it" in capfd.readouterr().err


def test_the_choice_is_not_cached(device):
    assert list(on_the_cpu(on_device(WHOLE, device, cpu_op_types="Add"))) == ["add"]
    assert not on_the_cpu(on_device(WHOLE, device, no_fallback()))


def test_a_name_that_matches_nothing_is_pointed_out(device, caplog):
    assert not on_the_cpu(on_device(WHOLE, device, cpu_op_types="ReLu"))
    assert caplog.messages == ["cpu_op_types names 'ReLu', which the model lacks. Did you mean 'Relu'?"]


def test_a_malformed_list_is_an_error(device):
    with pytest.raises(rocm_ep.Error, match="between commas"):
        on_device(WHOLE, device, cpu_nodes="[1, 2")


@pytest.mark.parametrize("names", [["a", "/b/Conv"], ["a,b"], [" a"], ["[0]"], ["new\nline", "né"]])
def test_any_name_can_be_written(names):
    assert read_list("cpu_nodes", write_list(names)) == set(names)
