"""A part of an NVIDIA card with about a small Radeon's float32 rate, on which arithmetic outweighs launches."""

from rocm_ep._tools.bench.gpu import checked, enter_cuda_device

MULTIPROCESSORS = 16


def slice_stream(device_id: int) -> int:
    """The handle of a stream in a green context, which lasts as long as the process."""
    from cuda.bindings import driver

    device = enter_cuda_device(device_id)
    (whole,) = checked(driver.cuDeviceGetDevResource(device, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM))
    groups, *_ = checked(driver.cuDevSmResourceSplitByCount(1, whole, 0, MULTIPROCESSORS))
    (description,) = checked(driver.cuDevResourceGenerateDesc(groups[:1], 1))
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    (context,) = checked(driver.cuGreenCtxCreate(description, device, flags))
    (stream,) = checked(driver.cuGreenCtxStreamCreate(context, driver.CUstream_flags.CU_STREAM_NON_BLOCKING, 0))
    return int(stream)
