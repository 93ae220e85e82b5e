import numpy as np
import onnxruntime
import pytest

from rocm_ep._bench.export import export, model_path
from rocm_ep._bench.workloads import find_workload
from rocm_ep._isolation import run_isolated


@pytest.mark.full
def test_an_exported_workload_has_free_sizes(tmp_path):
    pytest.importorskip("transformers", reason="exporting needs the bench extra")
    workload = find_workload("minilm-fp32")
    model = model_path(workload, tmp_path)
    run_isolated(export, workload, model)
    (output,) = onnxruntime.InferenceSession(model).run(None, workload.feeds(3, 17))
    assert output.shape == (3, 17, 384)
    assert np.isfinite(output).all()
