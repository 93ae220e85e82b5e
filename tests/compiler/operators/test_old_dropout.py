from tests.support.operators import Builder, noise


def test_dropout_with_a_mask_output_at_opset_9(device):
    model = Builder(opset=9)
    kept, _ = model.Dropout(model.input(noise(2, 5), free=[0]), outputs=2)
    model.check(device, model.Relu(kept))
