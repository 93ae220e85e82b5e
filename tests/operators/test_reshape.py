from rocm_ep._graph.load import load_model
from rocm_ep._lowering.lower import lower
from tests.support.operators import Builder, noise


def test_heads_are_known_when_a_reshape_takes_its_batch_from_another_input(device):
    model = Builder()
    x, other = model.input(noise(2, 3, 8), free=[0, 1]), model.input(noise(2, 3), free=True)
    heads = model.Relu(model.Reshape(x, model.Concat(model.Shape(other), [-1, 4], axis=0)))
    (dataflow,) = lower(load_model(model.proto(heads).SerializeToString()).graph, optimistic=True)
    assert dataflow.region.results[0].shape[2] == 2
    model.check(device, heads, also=[[noise(1, 6, 8), noise(3, 1)]])  # which breaks the guess
