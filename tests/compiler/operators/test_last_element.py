from rocm_ep._compiler.lowering.lower import lower
from rocm_ep._graph.load import load_model
from tests.support.operators import Builder, noise


def test_the_last_element_is_known_to_broadcast(device):
    """Or every input would break the guess that two free sizes are equal."""
    model = Builder()
    x = model.input(noise(2, 5), free=True)
    last = model.Slice(x, [-1], [2**63 - 1], [1])
    scaled = model.Mul(x, last)
    (dataflow,) = lower(load_model(model.proto(last).SerializeToString()).graph, optimistic=True)
    assert dataflow.region.results[0].shape[1] == 1
    model.check(device, scaled, also=[[noise(3, 1)], [noise(2, 0)]])
