from rocm_ep._compiler.lowering.lower import lower
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE
from rocm_ep._compiler.symbolic.polynomial import bounds
from rocm_ep._graph.load import load_model
from tests.support.operators import Builder, noise


def test_heads_are_known_when_a_reshape_takes_its_batch_from_another_input(device):
    model = Builder()
    x, other = model.input(noise(2, 3, 8), free=[0, 1]), model.input(noise(2, 3), free=True)
    heads = model.Relu(model.Reshape(x, model.Concat(model.Shape(other), [-1, 4], axis=0)))
    (dataflow,) = lower(load_model(model.proto(heads).SerializeToString()).graph, optimistic=True)
    assert dataflow.region.results[0].shape[2] == 2
    model.check(device, heads, also=[[noise(1, 6, 8), noise(3, 1)]])  # which breaks the guess


def test_the_bounds_of_an_inferred_size_do_not_grow_from_layer_to_layer():
    model = Builder()
    x, other = model.input(noise(4, 6), free=True), model.input(noise(2), free=True)
    for _ in range(4):
        x = model.Relu(model.Reshape(x, model.Concat([-1], model.Shape(other), axis=0)))
        x = model.MatMul(x, model.Transpose(x))
    (dataflow,) = lower(load_model(model.proto(x).SerializeToString()).graph, optimistic=False)
    assert bounds(dataflow.region.results[0].shape[0])[1] <= LARGEST_SIZE
