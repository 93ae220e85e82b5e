"""Every tiling in the catalogue, whether or not a rule would choose it here."""

import numpy as np
import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._compiler.selection.main_loops import Operands, can_serve
from rocm_ep._compiler.selection.matrix_unit import matrix_unit
from rocm_ep._compiler.selection.tiles import catalogue
from rocm_ep._graph.load import load_model
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.registry.abi import Memory
from tests.support.operators import Builder, assert_close, cpu_provider, noise
from tests.support.quantized import codes


def product_with_a_residual(model, dtype):
    x = model.input(noise(13, 424, dtype=dtype), free=[0])
    y = model.Add(model.MatMul(x, noise(424, 456, dtype=dtype)), noise(456, dtype=dtype))
    return model.Add(y, model.input(noise(13, 456, dtype=dtype), free=[0])), [(150, 424), (150, 456)]


def padded_convolution(model, dtype):
    x = model.input(noise(1, 24, 3, 4, dtype=dtype), free=[2])
    return model.Conv(x, noise(72, 24, 3, 3, dtype=dtype), pads=[1] * 4), [(1, 24, 37, 4)]


def ragged_inputs(model, dtype):
    a, b = model.input(noise(2, 5, 203, dtype=dtype), free=[1]), model.input(noise(2, 203, 35, dtype=dtype))
    return model.MatMul(a, b), [(2, 70, 203), (2, 203, 35)]


def padded_convolution_of_bytes(model, dtype):
    x = model.input(noise(1, 48, 3, 4, dtype=dtype), free=[2])
    y = model.ConvInteger(x, codes(72, 48, 3, 3), dtype(77), dtype(3), pads=[1] * 4)
    return y, [(1, 48, 37, 4)]


@pytest.mark.parametrize(
    ("build", "dtype"),
    [
        pytest.param(product_with_a_residual, np.float16, marks=pytest.mark.ci),
        pytest.param(product_with_a_residual, np.float32, marks=pytest.mark.full),
        pytest.param(padded_convolution, np.float16, marks=pytest.mark.full),
        pytest.param(padded_convolution, np.float32, marks=pytest.mark.full),
        pytest.param(ragged_inputs, np.float32, marks=pytest.mark.full),
        pytest.param(padded_convolution_of_bytes, np.uint8, marks=pytest.mark.full),
        pytest.param(ragged_inputs, np.float16, marks=pytest.mark.full),
    ],
)
def test_each_gives_the_product_and_the_same_bits_again(every_device, build, dtype):
    model = Builder()
    y, taller = build(model, dtype)
    proto, provider = model.proto(y), open_provider(every_device.provider, every_device.options)
    target = find_target(provider.target)
    draft = draft_plan(load_model(proto).graph, target, CompileOptions(use_tf32=False), complete=False, trial=True)
    executable = provider.load(encode_plan(draft.build()[0]), 1)
    seen = set()
    for arrays in (list(model.feeds.values()), [noise(*shape, dtype=dtype) for shape in taller]):
        (expected,) = cpu_provider(proto)(dict(zip(model.feeds, arrays, strict=True)))
        for place, tiling in enumerate(catalogue(target)):
            for splits in (1, 3):
                inputs = [*arrays, np.array([place, splits])]
                launches = []
                (actual,) = executable.run_bound(inputs, [Memory.HOST], timed=launches)
                seen.update(launch.label.rpartition("|")[2] for launch in launches)
                assert_close(actual, expected, f"{tiling.name} in {splits}")
                assert executable.run(inputs)[0].tobytes() == actual.tobytes()
    if build is product_with_a_residual and dtype is np.float16:
        unit = matrix_unit(target, CompileOptions(), np.dtype(dtype))
        assert seen == {tiling.name for tiling in catalogue(target) if can_serve(tiling, unit, Operands.PLAIN, target)}
    if build is padded_convolution and dtype is np.float32:
        assert seen >= {tiling.name for tiling in catalogue(target) if getattr(tiling, "winograd", False)}
