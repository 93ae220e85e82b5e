"""Turns the requests for GPU providers in onnxruntime-genai's configuration into requests for the plugin."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rocm_ep._base.errors import InputError
from rocm_ep._plugin.translation import CUDA, MIGRAPHX, ROCM, Options, translate_options

ENTRY = "WebGPU"  # of genai's table of providers; providers/onnxruntime/client.h says why it is this one

# genai ignores case and the suffix. Each name gives the provider whose options it has.
_GPU_NAMES = {"cuda": CUDA, "rocm": ROCM, "migraphx": MIGRAPHX, "amdgpu": MIGRAPHX, "webgpu": ROCM}


def is_gpu(name: str) -> bool:
    return _short(name) in _GPU_NAMES


@dataclass(frozen=True)
class Redirection:
    provider: str  # the plugin's name
    forced: Options  # which override the application's

    def options(self, name: str, given: Mapping[str, Any]) -> Options:
        """A GPU provider's options as ours."""
        plain = {key: value for key, value in given.items() if key != "device_filtering_options"}
        options = translate_options(_GPU_NAMES[_short(name)], plain, self.provider) | self.forced
        if (device_id := options.pop("device_id", "0")) != "0":
            raise InputError(
                f"onnxruntime-genai can use only the first GPU, and device_id is {device_id}. "
                "Choose the GPU with HIP_VISIBLE_DEVICES instead."
            )
        return options

    def apply(self, config: dict[str, Any], *, is_whole: bool) -> bool:
        """Edits genai_config.json's content, or an overlay on it. Returns whether the GPU is asked for."""
        model = config.get("model")
        if is_whole and isinstance(model, dict) and isinstance(decoder := model.get("decoder"), dict):
            session = decoder.setdefault("session_options", {})
            if isinstance(session, dict) and not session.get("provider_options"):
                session["provider_options"] = [{ROCM: {}}]
        return self._redirect_within(model)

    def _redirect_within(self, value: Any) -> bool:
        """An encoder, a vision model and each stage of a pipeline may have a list of their own."""
        if isinstance(value, list):
            return sum(map(self._redirect_within, value)) > 0
        if not isinstance(value, dict):
            return False
        entries = value.get("provider_options")
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            return self._redirect_within(list(value.values()))  # genai reports what is malformed
        requests: dict[str, Any] = {}
        for name, options in (request for entry in entries for request in entry.items()):
            if not is_gpu(name) or not isinstance(options, dict):
                requests[name] = options
            elif ENTRY not in requests:
                requests[ENTRY] = self.options(name, options)
        value["provider_options"] = [{name: options} for name, options in requests.items()]
        return ENTRY in requests


def _short(name: str) -> str:
    return name.lower().removesuffix("executionprovider")
