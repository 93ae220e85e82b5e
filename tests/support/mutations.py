"""Spoils a model as a faulty exporter or a careless edit would: it still parses, and one thing in it is wrong."""

import onnx
from onnx import AttributeProto

_NUMBERS = (0, -1, 1, 2, 7, -7, 2**31, -(2**63), 2**63 - 1)


def mutate(model, random):
    """A changed copy. `random` is a random.Random."""
    mutant = onnx.ModelProto()
    mutant.CopyFrom(model)
    while not random.choice(_MUTATIONS)(mutant, random.choice(mutant.graph.node), random):
        pass
    return mutant


def _change_attribute(model, node, random):
    if not node.attribute:
        return False
    attribute = random.choice(node.attribute)
    if attribute.type == AttributeProto.INT:
        attribute.i = random.choice(_NUMBERS)
    elif attribute.type == AttributeProto.INTS:
        _change_list(attribute.ints, random)
    elif attribute.type == AttributeProto.STRING:
        attribute.s = random.choice([b"", b"\xff", attribute.s[::-1], attribute.s[:-1]])
    else:
        node.attribute.remove(attribute)
    return True


def _change_list(numbers, random):
    if numbers and random.random() < 0.6:
        numbers[random.randrange(len(numbers))] = random.choice(_NUMBERS)
    else:
        numbers[:] = random.choice([[], numbers[1:], [*numbers, 1]])


def _change_wiring(model, node, random):
    names = random.choice([node.input, node.input, node.output])
    others = [value.name for value in model.graph.input]
    names[:] = random.choice([names[:-1], ["", *names[1:]], names[::-1], [*names, *others[:1]], []])
    return True


def _change_input(model, node, random):
    if not model.graph.input:
        return False
    tensor = random.choice(model.graph.input).type.tensor_type
    if random.random() < 0.2:
        tensor.elem_type = random.choice([1, 2, 7, 8, 9, 10, 11, 16])
    else:
        sizes = [dim.dim_value for dim in tensor.shape.dim]
        _change_list(sizes, random)
        del tensor.shape.dim[:]
        for size in sizes:
            tensor.shape.dim.add(dim_value=size)
    return True


def _change_constant(model, node, random):
    tensors = [*model.graph.initializer, *(attribute.t for attribute in node.attribute)]
    if not (tensors := [tensor for tensor in tensors if tensor.data_type == onnx.TensorProto.INT64]):
        return False
    tensor = random.choice(tensors)
    numbers = onnx.numpy_helper.to_array(tensor).reshape(-1).tolist()
    _change_list(numbers, random)
    tensor.CopyFrom(onnx.helper.make_tensor(tensor.name, tensor.data_type, [len(numbers)], numbers))
    return True


def _change_opset(model, node, random):
    random.choice(model.opset_import).version = random.choice([1, 6, 9, 11, 13, 18, 1000, -1, 2**40])
    return True


_MUTATIONS = (_change_attribute, _change_attribute, _change_wiring, _change_input, _change_constant, _change_opset)
