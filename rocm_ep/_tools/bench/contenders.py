"""The runtimes that can be timed on a device, and how each is set up."""

import importlib.util
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rocm_ep._base.errors import InputError
from rocm_ep._tools.bench.case import BenchCase, Data

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
ROCM = "ROCMExecutionProvider"
OURS = "rocm-ep"
AS_AMD = "as-amd"

# For each of our providers, those of ONNX Runtime that run on the same hardware.
_PEERS = {
    ROCM: {"ort-migraphx": "MIGraphXExecutionProvider", "ort-rocm": ROCM},
    CUDA: {"ort-cuda": CUDA},
    CPU: {"ort-cpu": CPU},
}
_AS_AMD = {"enable_cuda_graph": "0", "stage_tiles": "1"}
_ONLY_ON_REQUEST = ("torch-eager",)


@dataclass(frozen=True)
class Contender:
    name: str
    library: Literal["rocm_ep", "onnxruntime", "torch"]
    provider: str  # for PyTorch, the one that says which hardware is meant
    options: Mapping[str, str] = field(default_factory=dict)
    device_id: int = 0
    fixed_shapes: bool = False  # it is prepared for one shape, with its data on the GPU
    # It starts while others do, which saves time, and leaves its first result and its memory unmeasured.
    starts_ahead: bool = False
    on_slice: bool = False  # its stream gets only a few of the card's multiprocessors

    @property
    def ours(self) -> bool:
        return self.library == "rocm_ep"

    def data_for(self, case: BenchCase) -> tuple[Data, ...]:
        """The ways in which it is timed on `case`, if any."""
        if self.library == "torch" and not case.in_pytorch:
            return ()
        if case.capacity:  # a token can have fixed shapes, and a prompt gains nothing by them
            return () if self.fixed_shapes and case.repeats else case.data
        if self.fixed_shapes or self.on_slice:
            return ("gpu",) if case.repeats else ()
        return case.data


def installed_providers() -> list[str]:
    import onnxruntime

    return list(onnxruntime.get_available_providers())


def find_contenders(provider: str, options: Mapping[str, str], installed: Collection[str]) -> list[Contender]:
    """Ours first. `options` are ours alone, except that every runtime takes the same GPU."""
    device = int(options.get("device_id", 0))
    found = [Contender(OURS, "rocm_ep", provider, options, device)]
    if provider == CUDA:
        found.append(Contender(AS_AMD, "rocm_ep", provider, {**options, **_AS_AMD}, device, starts_ahead=True))
    on_device = {"device_id": str(device)} if device else {}
    for name, peer in _PEERS.get(provider, {}).items():
        if peer in installed:
            found.append(Contender(name, "onnxruntime", peer, on_device, device))
    if provider == CUDA and CUDA in installed:
        tuned = {**on_device, "enable_cuda_graph": "1", "prefer_nhwc": "1"}
        found.append(Contender("ort-cuda-tuned", "onnxruntime", CUDA, tuned, device, fixed_shapes=True))
    if provider in _PEERS and importlib.util.find_spec("torch"):
        for name, mode in (("torch-eager", {}), ("torch-compile", {"mode": "reduce-overhead"})):
            found.append(Contender(name, "torch", provider, mode, device, fixed_shapes=True, starts_ahead=True))
    return found


def slice_contenders(provider: str, options: Mapping[str, str], installed: Collection[str]) -> list[Contender]:
    """Ours with a Radeon's settings, and ONNX Runtime in each of its layouts. A Radeon has no TF32."""
    if provider != CUDA:
        raise InputError("--slice makes a large NVIDIA card stand in for a small Radeon. Leave it out on this device.")
    device = int(options.get("device_id", 0))
    strict = {"use_tf32": "0"}
    found = [Contender(OURS, "rocm_ep", CUDA, {**_AS_AMD, **strict, **options}, device, on_slice=True)]
    for name, layout in (("ort-cuda", "0"), ("ort-cuda-nhwc", "1")) if CUDA in installed else ():
        settings = {**strict, "prefer_nhwc": layout, "device_id": str(device)}
        found.append(Contender(name, "onnxruntime", CUDA, settings, device, on_slice=True))
    return found


def choose_contenders(found: Sequence[Contender], names: Sequence[str]) -> list[Contender]:
    known = [contender.name for contender in found]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The runtime {unknown[0]!r} is not available here. Choose from {', '.join(known)}.")
    return [item for item in found if (item.name in names if names else item.name not in _ONLY_ON_REQUEST)]
