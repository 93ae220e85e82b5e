"""The `onnx.backend` interface: pass this module to `onnx.backend.test.BackendTest`, or call it yourself."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import BackendRep, namedtupledict

from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._session.providers import CPU, GPU_PROVIDERS, get_available_providers
from rocm_ep._session.session import InferenceSession

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_Model = onnx.ModelProto | str | bytes | os.PathLike[str]
_GPU = re.compile(r"(?:CUDA|GPU|HIP|ROCM)(?::([0-9]+))?", re.IGNORECASE)


class _Prepared(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._outputs = namedtupledict("Outputs", [output.name for output in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs in order or by name. The outputs can be indexed either way."""
        names = [item.name for item in self.session.get_inputs()]
        return self._outputs(*self.session.run(None, _by_name(names, inputs), kwargs.get("run_options")))


def supports_device(device: str) -> bool:
    """Whether "CPU", or "CUDA", which means the GPU, can be used here."""
    return device.upper() == "CPU" or bool(_GPU.fullmatch(device) and _gpu_providers())


def is_compatible(model: _Model, device: str | None = None, **kwargs: Any) -> bool:
    """Any model may be tried: one that cannot run is an error that says why."""
    return device is None or supports_device(device)


def prepare(model: _Model, device: str | None = None, **kwargs: Any) -> _Prepared:
    """With no device, uses the GPU if there is one. The keywords are InferenceSession's."""
    if device is not None and "providers" not in kwargs:
        kwargs["providers"] = _providers_for(device)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return _Prepared(InferenceSession(source, **kwargs))


def run_model(model: _Model, inputs: Any, device: str | None = None, **kwargs: Any) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Any, device: str | None = None, outputs_info: object = None, **kwargs: Any
) -> tuple[Any, ...]:
    """Runs one node on tensors, at `opset_version` or else the newest. The outputs' types are inferred."""
    names = [name for name in node.input if name]
    feeds = {name: np.asarray(value) for name, value in _by_name(names, inputs).items()}
    declared = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    opset = onnx.helper.make_opsetid(node.domain, kwargs.pop("opset_version", _newest_opset(node.domain)))
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
    return run_model(model, feeds, device, **kwargs)


def _newest_opset(domain: str) -> int:
    schemas = (schema for schema in onnx.defs.get_all_schemas() if schema.domain == domain)
    return max((schema.since_version for schema in schemas), default=1)


def _gpu_providers() -> list[str]:
    return [name for name in get_available_providers() if name in GPU_PROVIDERS]


def _providers_for(device: str) -> list[str | tuple[str, dict[str, str]]]:
    if device.upper() == "CPU":
        return [CPU]
    if (gpu := _GPU.fullmatch(device)) is None:
        raise InputError(f'There is no device {device!r}. Use "CPU", or "CUDA" or "CUDA:1" for a GPU, AMD\'s too.')
    if not (providers := _gpu_providers()):
        raise ProviderError(f'No GPU can be used for {device!r}. Use "CPU", or set ROCM_EP_EMULATE to emulate one.')
    return [(providers[0], {"device_id": gpu[1] or "0"}), CPU]


def _by_name(names: Sequence[str], inputs: Any) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InputError(f"Got {len(values)} inputs for {list(names)}. Give one for each, or a dict by name.")
    return dict(zip(names, values, strict=True))
