"""A language model's checkpoint, as onnxruntime-genai's builder writes it for a GPU: 4-bit weights and float16."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from rocm_ep._base.errors import ModelError
from rocm_ep._tools.zoo.files import write_whole

_GENAI_CONFIG = "genai_config.json"


def convert(checkpoint: bytes, folder: Path) -> bytes:
    """It also writes genai's configuration, so that genai can open the folder."""
    for package in ("onnxruntime_genai", "torch", "transformers"):
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as name:
        source, built = Path(name), Path(name, "built")
        (source / "model.safetensors").write_bytes(checkpoint)
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json"):
            shutil.copy(folder / file, source)
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "--precision=int4"]
        command += [
            "--execution_provider=cuda",
            f"--input={source}",
            f"--output={built}",
            f"--cache_dir={source}/cache",
        ]
        environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise ModelError(f"onnxruntime-genai's builder failed: {done.stderr.strip().rpartition(os.linesep)[2]}")
        write_whole(folder / _GENAI_CONFIG, (built / _GENAI_CONFIG).read_bytes())
        return onnx.load(built / "model.onnx").SerializeToString()
