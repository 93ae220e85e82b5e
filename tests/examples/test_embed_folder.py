"""The Ray example, on a local cluster with two emulated GPUs."""

import os
import re
import subprocess
import sys
import tempfile

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

from rocm_ep._base.cache import cache_dir
from tests.support.native import CHECKOUT

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

TEXTS = {"cats.txt": ["A cat is asleep.", "A kitten naps on the couch."], "gpus.txt": ["Matrices multiply.", "Yes."]}


def embed_on_cpu(folder, text):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    ids = np.int64([tokenizer.encode(text).ids])
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    mean = session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})[0][0].mean(0)
    return mean / np.linalg.norm(mean)


def test_each_gpu_has_an_actor_and_none_compiles(zoo_folder, tmp_path):
    ray = pytest.importorskip("ray", reason="the extra `ray` is not installed")
    parquet = pytest.importorskip("pyarrow.parquet")
    model = zoo_folder("minilm")
    (tmp_path / "texts").mkdir()
    for name, lines in TEXTS.items():
        (tmp_path / "texts" / name).write_text("\n".join(lines))
    # Without this file Ray asks the cloud providers' metadata servers where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    command = [sys.executable, CHECKOUT / "examples/embed_folder.py", "texts", "out", "--model", model.absolute()]
    command += ["--target", "emulated-gfx942", "--gpus", "2", "--batch-size", "2"]
    with tempfile.TemporaryDirectory() as short_path:  # Ray's sockets need one
        environment = os.environ | {
            "HOME": str(tmp_path),
            "RAY_ADDRESS": "local",
            "RAY_TMPDIR": short_path,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps it to the loopback address
            "RAY_DEDUP_LOGS": "0",
            "RAY_raylet_start_wait_time_s": "300",  # the other tests keep the cores busy
            "ROCM_EP_EMULATE": "gfx942",
            "ROCM_EP_CACHE_DIR": str(cache_dir()),
        }
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"Ray {ray.__version__}: {done.stderr[-4000:]}"
    ready = re.findall(r"GPU (\d) is ready, and compiled (\d+) kernels", done.stdout + done.stderr)
    assert sorted(ready) == [("0", "0"), ("1", "0")]
    assert "so its source is used" not in done.stdout + done.stderr
    rows = parquet.read_table(tmp_path / "out").to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(line for lines in TEXTS.values() for line in lines)
    for row in rows:
        np.testing.assert_allclose(row["embedding"], embed_on_cpu(model, row["text"]), atol=1e-5)
