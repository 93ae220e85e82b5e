"""onnxruntime-genai on the plugin. Each program runs in a process of its own, since the change cannot be undone."""

import importlib.util
import json
import re

import pytest

from rocm_ep._base.errors import InputError
from rocm_ep._plugin.genai_config import Redirection
from rocm_ep._plugin.translation import ROCM
from tests.support.genai_models import HEAD, SHARED_HEADS, save_transformer

pytestmark = pytest.mark.host_code
needs_genai = pytest.mark.skipif(not importlib.util.find_spec("onnxruntime_genai"), reason="needs onnxruntime-genai")

CUDA_BUILD = [{"cuda": {"enable_cuda_graph": "0", "enable_skip_layer_norm_strict_mode": "1"}}]
PRELUDE = """
    import json, sys
    import numpy as np
    import onnxruntime_genai as og

    def start(model, **search):
        parameters = og.GeneratorParams(model)
        parameters.set_search_options(**search)
        return og.Generator(model, parameters)

    def turn(generator, prompt, count):
        generator.append_tokens(np.int32(prompt))
        for _ in range(count):
            generator.generate_next_token()
        if not generator.is_done():
            generator.get_logits()  # or genai never feeds the last token to the model
        return generator.get_sequence(0).tolist()
"""
CONVERSATIONS = """
    def converse(model):
        generator = start(model)
        results = dict(first=turn(generator, [5, 9, 2], 4), second=turn(generator, [7, 3], 4))
        generator.rewind_to(5)
        results["rewound"] = turn(generator, [11, 8], 3)
        generator.rewind_to(0)
        results["restarted"] = turn(generator, [4], 3)
        generator = start(model, batch_size=2)
        results["batch"] = [turn(generator, [[5, 9, 2, 6], [13, 21, 0, 0]], 4), generator.get_sequence(1).tolist()]
        generator = start(model, num_beams=3, num_return_sequences=2, max_length=8)
        results["beams"] = [turn(generator, [5, 9, 2], 5), generator.get_sequence(1).tolist()]
        return [model.device_type, results]

    print(json.dumps([converse(og.Model(folder)) for folder in sys.argv[1:]]))
"""


@needs_genai
@pytest.mark.parametrize(
    ("providers", "shares_buffer"),
    [
        pytest.param(CUDA_BUILD, True, id="shared cache", marks=pytest.mark.ci),
        pytest.param([{"AMDGPU": {}}], False, id="growing cache", marks=pytest.mark.full),
    ],
)
def test_an_unchanged_program_gets_the_cpus_tokens(device, python, rocm_ep_exec, tmp_path, providers, shares_buffer):
    save_transformer(tmp_path / "cpu", [{"cpu": {}}])
    save_transformer(tmp_path / "gpu", providers, shares_buffer=shares_buffer)
    options = [f"--option={key}={value}" for key, value in device.options.items()]
    done = python(PRELUDE + CONVERSATIONS, "cpu", "gpu", before=(*rocm_ep_exec, "--verbose", *options))
    (cpu, expected), ours = json.loads(done.stdout)
    assert cpu == "CPU"
    assert len(set(expected["second"])) > 6
    assert ours == ["WebGPU", expected]
    assert re.search(r"\b(\d\d) of \1 nodes run on", done.stderr)
    assert re.search(r"launched \d\d+ kernels", done.stderr)


@needs_genai
@pytest.mark.ci
def test_no_cache_crosses_to_the_host(python, tmp_path, pytestconfig):
    save_transformer(tmp_path / "model", CUDA_BUILD)
    script = """
    import rocm_ep
    from rocm_ep._runtime.registry import open_provider
    from tests.support.emulated_hip import EmulatedHip

    hip, model = EmulatedHip.under(open_provider(rocm_ep.register_genai())), og.Model("model")
    for capacity in (32, 32, 4096):
        generator = start(model, max_length=capacity)
        turn(generator, [5, 9, 2], 2)
        hip.take_counts()
        turn(generator, [7], 4)
        print(json.dumps(hip.take_counts()._asdict()))
    cache = generator.get_output("present.1.value")[0, 0]
    assert cache[:10].all() and not cache[10:].any()  # genai counts on new memory being zero
    """
    path = f"{pytestconfig.rootpath}:{importlib.util.find_spec('onnxruntime_genai').origin.rsplit('/', 2)[0]}"
    done = python(PRELUDE + script, ROCM_EP_EMULATE="gfx942", PYTHONPATH=path)
    _, small, large = map(json.loads, done.stdout.splitlines())
    assert small == large
    assert 0 < small["downloads"] <= 5  # the logits of each run
    assert small["pageable_bytes"] + small["pinned_bytes"] < 32 * SHARED_HEADS * HEAD * 4  # one of the four caches


@needs_genai
@pytest.mark.full
def test_each_way_to_ask_beside_onnxruntime(device, python, tmp_path):
    save_transformer(tmp_path / "none", [])
    save_transformer(tmp_path / "rocm", [{"rocm": {}}])
    script = """
    import onnxruntime, rocm_ep
    from onnxruntime_genai import Config, Model

    def edited(*calls):
        config = Config("rocm")
        for name, *arguments in calls:
            getattr(config, name)(*arguments)
        return Model(config)

    provider = rocm_ep.register()
    assert rocm_ep.register_genai() == rocm_ep.register_genai() == provider
    clear = ["clear_providers"]
    overlay = '{"model": {"decoder": {"session_options": {"provider_options": [{"cuda": {}}]}}}}'
    models = [edited(clear), Model("none"), Model("rocm"), edited(clear, ["append_provider", "cuda"])]
    models += [edited(["set_provider_option", "cuda", "use_tf32", "0"]), edited(["overlay", overlay])]
    session = onnxruntime.InferenceSession("none/model.onnx", providers=[provider], enable_fallback=0)
    feeds = {item.name: np.zeros((1, 1, 0, 16), np.float32) for item in session.get_inputs()}
    logits = session.run(["logits"], feeds | dict(input_ids=[[5]], attention_mask=[[1]]))[0]
    print(json.dumps([int(logits.argmax()), [[model.device_type, turn(start(model), [5], 3)] for model in models]]))
    """
    first, ((cpu, expected), *others) = json.loads(python(PRELUDE + script).stdout)
    assert (cpu, first) == ("CPU", expected[1])
    assert others == [["WebGPU", expected]] * 5


@needs_genai
@pytest.mark.full
def test_with_no_gpu_it_warns_and_changes_nothing(python, tmp_path):
    save_transformer(tmp_path / "model", [])
    script = "    import rocm_ep; print(rocm_ep.register_genai(), og.Model('model').device_type)"
    done = python(PRELUDE + script, HIP_VISIBLE_DEVICES="-1", CUDA_VISIBLE_DEVICES="-1")
    assert done.stdout == "None CPU\n"
    assert re.search("UserWarning: .*GPU", done.stderr)


def test_every_list_of_providers_is_redirected():
    def part(*providers):
        return {"session_options": {"provider_options": list(providers)}}

    def model(vision, speech, stage, decoder):
        return {"model": {"vision": vision, "speech": speech, "decoder": {"pipeline": [{"a": stage}], **decoder}}}

    cuda = {"CUDAExecutionProvider": {"enable_cuda_graph": "1", "prefer_nhwc": "1", "device_id": "0"}}
    config = model(part({"Other": {}}, cuda, {"rocm": {}}), part({"cpu": {}}), part({"AMDGPU": {"profile": "x"}}), {})
    assert Redirection(ROCM, {"fp16_enable": "1"}).apply(config, is_whole=True)
    ours = {"WebGPU": {"fp16_enable": "1"}}
    replayed = {"WebGPU": {"enable_hip_graph": "1", "fp16_enable": "1"}}
    assert config == model(part({"Other": {}}, replayed), part({"cpu": {}}), part(ours), part(ours))
    with pytest.raises(InputError, match="HIP_VISIBLE_DEVICES"):
        Redirection(ROCM, {}).options("cuda", {"device_id": "1"})
