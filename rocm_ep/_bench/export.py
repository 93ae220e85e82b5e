"""Exports workloads to ONNX, with seeded random weights and free batch and sequence sizes."""

import importlib.util
import logging
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

from rocm_ep._bench.workloads import Workload
from rocm_ep._cache import cache_dir

_OPSET = 20
_MODEL_FILE = "model.onnx"
_EXAMPLE_BATCH = 2  # PyTorch takes a dimension of 1 for a constant


def model_path(workload: Workload, root: Path | None) -> Path:
    return (root or cache_dir() / "bench") / workload.name / _MODEL_FILE


def require_exporter(workload: Workload) -> None:
    """Fails as the import would, without spending seconds on it."""
    for package in ("torch", "onnxscript", workload.library):
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)


def export(workload: Workload, model: Path) -> None:
    """Needs a process of its own, whose settings it changes."""
    # Tracing on the CPU gives every machine the same graph, and leaves the GPU alone.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    module = _build(workload).eval().to(getattr(torch, workload.dtype))
    feeds = workload.feeds(_EXAMPLE_BATCH)
    free = tuple({0: "batch", 1: "seq"} if workload.input == "tokens" else {0: "batch"} for _ in feeds)
    model.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=model.parent, prefix=".partial-") as scratch:
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, feeds.values())),
            Path(scratch) / model.name,
            input_names=list(feeds),
            output_names=["y"],
            dynamic_shapes=(free,) if workload.library == "transformers" else free,
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
        # The weights go first, so that a model file that exists is whole.
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == model.name):
            file.replace(model.parent / file.name)


def _build(workload: Workload) -> Any:
    library = importlib.import_module(workload.library)
    if workload.library == "torchvision":
        return getattr(library.models, workload.architecture)(**workload.config)

    import torch

    base: Any = torch.nn.Module

    class LastHiddenState(base):  # type: ignore[misc]
        def __init__(self, encoder: Any) -> None:
            super().__init__()
            self.encoder = encoder

        def forward(self, *inputs: Any) -> Any:
            return self.encoder(*inputs).last_hidden_state

    config = getattr(library, f"{workload.architecture}Config")(**workload.config)
    return LastHiddenState(getattr(library, f"{workload.architecture}Model")(config, add_pooling_layer=False))
