"""Makes onnxruntime-genai run its models on the plugin. It has a copy of ONNX Runtime to itself."""

import atexit
import functools
import json
import os
import shutil
import tempfile
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rocm_ep._base.errors import ProviderError
from rocm_ep._plugin.genai_config import ENTRY, Redirection, is_gpu
from rocm_ep._plugin.library import get_genai_library_path
from rocm_ep._plugin.names import PLUGIN_NAMES

_CONFIG_FILE = "genai_config.json"
_OLDEST_GENAI = (0, 18)

_lock = threading.RLock()
_redirected: list[Redirection] = []


def register_genai() -> str | None:
    """Makes onnxruntime-genai run on rocm-ep each model that asks for CUDA, ROCm, AMDGPU or no provider.

    Call it before making a Config or a Model. It returns the provider's name. With no GPU it warns, changes nothing
    and returns None. Calling it again does no harm.
    """
    from rocm_ep._runtime.registry import open_provider

    failures = []
    for provider, name in PLUGIN_NAMES.items():
        try:
            open_provider(provider)
        except ProviderError as error:
            failures.append(error)
        else:
            redirect_genai(Redirection(name, {}))
            return name
    warnings.warn(str(failures[0]), stacklevel=2)
    return None


def redirect_genai(redirection: Redirection) -> None:
    """The classes stay, so names that were imported already work. The GPU is not touched until a Config needs it."""
    import onnxruntime_genai as genai

    if tuple(map(int, genai.__version__.split(".")[:2])) < _OLDEST_GENAI:
        raise ProviderError(
            f"rocm-ep needs onnxruntime-genai 0.18 or later, and this is {genai.__version__}. Upgrade it."
        )
    with _lock:
        if not _redirected:
            _redirected.append(redirection)
            _redirect_files(genai.Config, genai.Model, redirection)
            _redirect_edits(genai.Config, redirection)


def _redirect_files(config_class: Any, model_class: Any, redirection: Redirection) -> None:
    open_config, open_model = config_class.__init__, model_class.__init__

    def open_redirected(config: Any, path: Any) -> None:
        content = _parse(_read_config(path))
        if content is None or not redirection.apply(content, is_whole=True):
            open_config(config, path)
            return
        _register_library()
        _open_with_content(functools.partial(open_config, config), Path(path), content)

    def open_through_config(model: Any, source: Any) -> None:
        open_model(model, config_class(source) if _read_config(source) else source)

    config_class.__init__, model_class.__init__ = open_redirected, open_through_config


def _redirect_edits(config_class: Any, redirection: Redirection) -> None:
    append, set_option, overlay = config_class.append_provider, config_class.set_provider_option, config_class.overlay

    def ask_for_ours(config: Any, name: str, given: dict[str, str]) -> None:
        options = redirection.options(name, given)
        _register_library()
        append(config, ENTRY)
        for key, value in options.items():
            set_option(config, ENTRY, key, value)

    def append_provider(config: Any, name: str) -> None:
        ask_for_ours(config, name, {}) if is_gpu(name) else append(config, name)

    def set_provider_option(config: Any, name: str, key: str, value: str) -> None:
        ask_for_ours(config, name, {key: value}) if is_gpu(name) else set_option(config, name, key, value)

    def overlay_redirected(config: Any, text: str) -> None:
        if (content := _parse(text)) is not None and redirection.apply(content, is_whole=False):
            _register_library()
            text = json.dumps(content, ensure_ascii=False)
        overlay(config, text)

    config_class.append_provider, config_class.set_provider_option = append_provider, set_provider_option
    config_class.overlay = overlay_redirected


def _read_config(path: Any) -> bytes:
    try:
        return (Path(path) / _CONFIG_FILE).read_bytes() if isinstance(path, str) else b""
    except OSError:
        return b""


def _parse(text: str | bytes) -> dict[str, Any] | None:
    """None for what genai must judge itself."""
    try:
        content = json.loads(text)
    except (TypeError, ValueError):
        return None
    return content if isinstance(content, dict) else None


def _open_with_content(open_config: Callable[[str], None], folder: Path, content: dict[str, Any]) -> None:
    """genai's calls can take a provider off the decoder's list alone, so it must read the edited file itself.

    It finds the model's other files later, by the same path. So that is a link, which then turns to their folder.
    """
    scratch = Path(tempfile.mkdtemp(prefix="rocm-ep-genai-"))
    atexit.register(_remove, scratch, os.getpid())
    (scratch / _CONFIG_FILE).write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
    link = scratch / "model"
    link.symlink_to(scratch)
    open_config(str(link))
    link.unlink()
    link.symlink_to(folder.resolve())


def _remove(scratch: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        shutil.rmtree(scratch, ignore_errors=True)


def _register_library() -> None:
    with _lock:
        _register_once()


@functools.cache
def _register_once() -> None:
    import onnxruntime_genai as genai

    genai.register_execution_provider_library("rocm-ep", get_genai_library_path())
