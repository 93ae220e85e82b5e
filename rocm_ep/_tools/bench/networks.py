"""Builds a workload's network in PyTorch, with seeded random weights, and exports it."""

import importlib.util
import os
from pathlib import Path
from typing import Any

from rocm_ep._tools.bench.workloads import Workload

_EXAMPLE_BATCH = 2


def require_exporter(workload: Workload) -> None:
    """Fails as the import would, without spending seconds on it."""
    for package in ("torch", "onnxscript", workload.library):
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)


def export(workload: Workload, model: Path) -> None:
    """Needs a process of its own, whose settings it changes."""
    # Tracing on the CPU gives every machine the same graph, and leaves the GPU alone.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from rocm_ep._tools.zoo.pytorch import export_language_model, export_module

    network = build_network(workload)
    if workload.input == "prompt":
        export_language_model(network, model)
    else:
        feeds = workload.feeds(model, _EXAMPLE_BATCH)
        free = {0: "batch", 1: "seq"} if workload.input == "tokens" else {0: "batch"}
        export_module(network, feeds, dict.fromkeys(feeds, free), ["y"], model)


def build_network(workload: Workload) -> Any:
    """Every call gives the same weights."""
    import torch

    from rocm_ep._tools.zoo.pytorch import Wrapper

    library = importlib.import_module(workload.library)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if workload.library == "torchvision":
        network = getattr(library.models, workload.architecture)(**workload.config)
    else:
        config = getattr(library, f"{workload.architecture}Config")(**workload.config)
        if workload.input == "prompt":
            network = getattr(library, f"{workload.architecture}ForCausalLM")(config)
        else:
            encoder = getattr(library, f"{workload.architecture}Model")(config, add_pooling_layer=False)
            network = Wrapper(encoder, _last_hidden_state)
    return network.eval().to(getattr(torch, workload.dtype))


def _last_hidden_state(encoder: Any, *inputs: Any) -> Any:
    return encoder(*inputs).last_hidden_state
