"""Runs plans on the device. This part runs in the child process."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from rocm_ep._base.errors import Error, ProviderError
from rocm_ep._graph.model import Array
from rocm_ep._runtime.registry import Provider, open_provider

_OUT_OF_MEMORY = re.compile(r"out.?of.?memory", re.IGNORECASE)  # as either driver names it


class InconclusiveError(Error):
    """The test could not be run, which says nothing about the device."""


@functools.cache
def open_device(provider_name: str, device_id: int) -> Provider:
    try:
        return open_provider(provider_name, {"device_id": str(device_id)})
    except Error as error:
        raise InconclusiveError(str(error)) from None


def run_plan(
    provider_name: str, device_id: int, blob: bytes, inputs: Sequence[Array], output_count: int
) -> list[Array]:
    provider = open_device(provider_name, device_id)
    try:
        executable = provider.load(blob, output_count)
        # What a first run leaves behind, in the GPU's cache of mapped memory or in a counter, must not spoil the next.
        executable.run([np.zeros_like(x) if x.dtype.kind == "f" else x for x in inputs])
        return executable.run(inputs)
    except ProviderError as error:
        if _OUT_OF_MEMORY.search(str(error)):
            raise InconclusiveError(str(error)) from None
        raise
