"""The tables against the vendors' own bindings, which are generated from their headers."""

import pytest

from rocm_ep._hipify.host_names import RENAMES
from rocm_ep._hipify.translate import hipify


def names_in(*modules):
    names = set()
    for module in modules:
        for name, value in vars(module).items():
            names.add(name)
            if isinstance(value, type) and hasattr(value, "__members__"):  # cuda-bindings has enums of its own
                names.update(value.__members__)
    return names


def test_every_hip_name_exists():
    hip = pytest.importorskip("hip", reason="hip-python is not installed").hip
    # hip-python leaves these out: macros that are casts to pointers, and typedefs that it folds into another type.
    unbound = {"HIP_LAUNCH_PARAM_BUFFER_POINTER", "HIP_LAUNCH_PARAM_BUFFER_SIZE", "HIP_LAUNCH_PARAM_END"}
    unbound |= {"hipStreamPerThread", "hipDevice_t"}
    assert set(RENAMES.values()) - names_in(hip) - unbound == set()


def test_no_name_of_the_cuda_api_passes_unnoticed():
    driver = pytest.importorskip("cuda.bindings.driver", reason="cuda-bindings is not installed")
    runtime = pytest.importorskip("cuda.bindings.runtime")
    api = {name for name in names_in(driver, runtime) if name.startswith(("cu", "CU"))}
    api -= {name for name in api if name == "cuda" or name.startswith(("cudaBindings", "cudalibrary"))}  # their own
    assert len(api) > 2000
    assert sorted(name for name in api if (result := hipify(name)).text == name and not result.problems) == []
