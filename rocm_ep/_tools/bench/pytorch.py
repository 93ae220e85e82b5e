"""PyTorch as a peer, and as the means to measure a card's limits. Importing this imports PyTorch."""

import logging
import os
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch

from rocm_ep._base.errors import ProviderError
from rocm_ep._tools.bench.case import BenchCase, Data, Feeds, Outputs
from rocm_ep._tools.bench.contenders import CPU, CUDA, Contender
from rocm_ep._tools.bench.networks import build_network
from rocm_ep._tools.bench.roofline import Peaks
from rocm_ep._tools.bench.workloads import find_workload

_RUNS_UNTIL_A_GRAPH_REPLAYS = 3
_COMPILE_THREADS = "3"  # many of these processes compile at once
_MATRIX_SIZE = 8192
_COPY_BYTES = 512 << 20
_PEAK_RUNS = 5
_IMAGE_RANK = 4


class TorchRuntime:
    """Its data is always on the device."""

    def __init__(self, contender: Contender, case: BenchCase) -> None:
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", _COMPILE_THREADS)
        self._device = open_device(contender.provider, contender.device_id)
        workload = find_workload(case.name)
        self._network = build_network(workload).to(self._device)
        self._inputs = [torch.from_numpy(array).to(self._device) for array in case.feeds[0].values()]
        for weights in self._network.parameters():
            if weights.ndim == _IMAGE_RANK:
                weights.data = weights.data.contiguous(memory_format=torch.channels_last)
        if workload.library == "torchvision":
            self._inputs = [tensor.contiguous(memory_format=torch.channels_last) for tensor in self._inputs]
        torch.set_grad_enabled(False)
        if mode := contender.options.get("mode"):
            self._network = torch.compile(self._network, mode=mode, dynamic=False)
        for _ in range(_RUNS_UNTIL_A_GRAPH_REPLAYS):
            self.run(case.feeds[0])

    def prepare(self, case: BenchCase, data: Data, like: Outputs) -> "TorchRuntime":
        return self

    def run(self, feeds: Feeds) -> Any:
        result = self._network(*self._inputs)
        if self._device != "cpu":
            torch.cuda.synchronize()
        return result

    def to_host(self, result: Any) -> Outputs:
        return [result.cpu().numpy().copy()]

    def details(self) -> dict[str, Any]:
        return {"version": str(torch.__version__)}


def open_device(provider: str, device_id: int) -> str:
    if provider == CPU:
        return "cpu"
    if not (torch.version.cuda if provider == CUDA else torch.version.hip) or not torch.cuda.is_available():
        raise ProviderError(f"PyTorch {torch.__version__} cannot use this GPU.")
    torch.cuda.set_device(device_id)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = provider == CUDA
    return f"cuda:{device_id}"


def measure_peaks(provider: str, device_id: int) -> Peaks:
    """What the vendor's library reaches on one large product, and on one large copy."""
    device = open_device(provider, device_id)

    def operations_per_second(dtype: Any) -> float:
        matrix = torch.randn(_MATRIX_SIZE, _MATRIX_SIZE, dtype=dtype, device=device)
        return 2 * _MATRIX_SIZE**3 / _best_seconds(lambda: matrix @ matrix.T)

    rates = {name: operations_per_second(getattr(torch, name)) for name in ("float16", "float32")}
    source, target = torch.ones((2, _COPY_BYTES), dtype=torch.uint8, device=device)
    return Peaks(rates, 2 * _COPY_BYTES / _best_seconds(lambda: target.copy_(source)))


def _best_seconds(work: Callable[[], object], repeats: int = 4) -> float:
    seconds = []
    for _ in range(_PEAK_RUNS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
        seconds.append((time.perf_counter() - start) / repeats)
    return min(seconds)
