"""The tables against the vendors' own bindings, which are generated from their headers."""

import pytest

from rocm_ep._toolchain.hipify import translate
from rocm_ep._toolchain.hipify.host_names import RENAMES
from rocm_ep._toolchain.hipify.translate import hipify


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
    unbound |= {"make_hipExtent", "make_hipPos", "make_hipPitchedPtr"}  # inline functions
    assert set(RENAMES.values()) - names_in(hip) - unbound == set()


def test_no_name_of_the_cuda_api_passes_unnoticed():
    driver = pytest.importorskip("cuda.bindings.driver", reason="cuda-bindings is not installed")
    runtime = pytest.importorskip("cuda.bindings.runtime")
    api = {name for name in names_in(driver, runtime) if name.startswith(("cu", "CU"))}
    api -= {name for name in api if name == "cuda" or name.startswith(("cudaBindings", "cudalibrary"))}  # their own
    assert len(api) > 2000
    assert sorted(name for name in api if (result := hipify(name)).text == name and not result.problems) == []


# Where torch.utils.hipify names something that exists in HIP, and we name something else.
DIFFERENCES_FROM_TORCH = {
    "its function takes other arguments than CUDA's": """
        cuGetErrorName cuPointerGetAttributes cuEventCreate cuMemsetD32_v2 cuMemsetD32Async""",
    "its name is deprecated": """
        cuCtxSynchronize cudaErrorMemoryAllocation cudaErrorInitializationError cudaErrorInvalidResourceHandle
        CUDA_ERROR_OUT_OF_MEMORY CUDA_ERROR_INVALID_HANDLE cublasDataType_t""",
    "its constant belongs to another enumeration, or another attribute": """
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES cudaDevAttrMaxSharedMemoryPerBlockOptin""",
}


@pytest.mark.full
def test_names_agree_with_pytorch_or_the_difference_is_explained():
    hip = pytest.importorskip("hip").hip
    mappings = pytest.importorskip("torch.utils.hipify.cuda_to_hip_mappings").CUDA_TO_HIP_MAPPINGS
    theirs = {name: equal for mapping in mappings for name, equal in mapping.items()}
    ours = translate.RENAMES | translate.HEADERS
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 700
    different = {name for name in shared if ours[name] != theirs[name]}
    # It keeps cuBLAS's suffix _v2, which hipBLAS does not have on these, and invents names for parts of the driver API.
    different -= {name for name in different if name.startswith("cublas") and theirs[name] == ours[name] + "_v2"}
    different -= {name for name in different if name in RENAMES and theirs[name] not in names_in(hip)}
    assert different == {name for names in DIFFERENCES_FROM_TORCH.values() for name in names.split()}
