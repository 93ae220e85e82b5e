"""`rocm-ep exec` puts this folder on PYTHONPATH, so that every Python below it runs this at start-up.

It imports nothing of ours until the application imports onnxruntime or onnxruntime-genai.
It may run in any environment.
"""

import importlib
import os
import sys


class _OnnxruntimeHook:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in ("onnxruntime", "onnxruntime_genai"):
            return None
        finders = (
            finder for finder in sys.meta_path if hasattr(finder, "find_spec") and not isinstance(finder, type(self))
        )
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if spec is not None and spec.origin and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_take_over(module: object) -> None:
                execute(module)  # type: ignore[arg-type]
                _take_over(name)

            spec.loader.exec_module = execute_and_take_over  # type: ignore[method-assign]
        return spec


def _take_over(package: str) -> None:
    try:
        from rocm_ep._plugin.takeover import take_over
    except ImportError as error:
        print(
            f"rocm-ep: {sys.executable} cannot import rocm-ep ({error}), so its {package} is unchanged. "
            "Install rocm-ep in the application's environment.",
            file=sys.stderr,
        )
    else:
        take_over(package)


def _run_hidden_sitecustomize() -> None:
    folder = os.path.dirname(__file__)  # noqa: PTH120 (pathlib is slow to import)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, _OnnxruntimeHook())  # type: ignore[arg-type]
_run_hidden_sitecustomize()
