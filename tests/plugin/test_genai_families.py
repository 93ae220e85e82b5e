"""Tiny seeded models of each family, as onnxruntime-genai's own builder writes them, against genai on the CPU."""

import json
import re
import subprocess
import sys

import onnx
import pytest

pytestmark = [pytest.mark.full, pytest.mark.host_code, pytest.mark.timeout(900)]

TEXT = {
    "vocab_size": 128,
    "hidden_size": 64,
    "intermediate_size": 64,
    "max_position_embeddings": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "bos_token_id": 1,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
ROTARY = {"rope_type": "default", "rope_theta": 100.0}
QWEN_3_5 = {
    "vision_config": VISION,
    "text_config": {
        **TEXT,
        "layer_types": ["linear_attention", "full_attention"],
        "head_dim": 32,
        "linear_num_key_heads": 2,
        "linear_key_head_dim": 16,
        "linear_num_value_heads": 4,
        "linear_value_head_dim": 16,
        "rope_parameters": ROTARY | {"partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]},
    },
}
# transformers' class and its configuration, the builder's arguments, and operators that the result must have.
FAMILIES = {
    "LFM2": (
        "Lfm2ForCausalLM",
        TEXT | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
        "-p fp32 -e cpu",
        "CausalConvWithState",
    ),
    "Qwen3.5": (
        "Qwen3_5ForConditionalGeneration",
        QWEN_3_5,
        "-p fp32 -e cpu --extra_options exclude_embeds=false",
        "CausalConvWithState GatedRMSNorm LinearAttention LinearAttentionGate MRotaryEmbedding",
    ),
    "Qwen3.5 in int4": (
        "Qwen3_5ForConditionalGeneration",
        QWEN_3_5,
        "-p int4 -e cuda --extra_options exclude_embeds=false linear_attn_op=gated_delta_net",
        "GatedDeltaNet MatMulNBits",
    ),
}
GENERATE = """
    import json, numpy, onnxruntime_genai as og

    def converse(model):
        parameters = og.GeneratorParams(model)
        parameters.set_search_options(max_length=32, do_sample=False, min_length=32)
        generator, logits = og.Generator(model, parameters), []
        for prompt in ([5, 9, 2, 44, 3, 8], [7, 3]):
            generator.append_tokens(prompt)
            for _ in range(3):
                generator.generate_next_token()
                logits.append(generator.get_logits().copy())
        return numpy.array(logits), generator.get_sequence(0).tolist()

    on_cpu = og.Config("built")
    on_cpu.clear_providers()
    (expected, tokens), (found, ours) = converse(og.Model(on_cpu)), converse(og.Model("built"))
    print(json.dumps([tokens, ours, float(numpy.linalg.norm(found - expected) / numpy.linalg.norm(expected))]))
"""


def save_checkpoint(folder, name, settings):
    torch, transformers, tokenizers = map(pytest.importorskip, ("torch", "transformers", "tokenizers"))
    torch.manual_seed(0)
    make = getattr(transformers, name)
    model = make(make.config_class(**settings))
    for weight in model.parameters():
        if weight.ndim > 1:  # large enough for every layer to matter
            torch.nn.init.normal_(weight, std=weight.shape[-1] ** -0.5)
    model.save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"word": 0}, "word"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


@pytest.mark.parametrize("family", FAMILIES)
def test_two_turns_match_the_cpu(device, python, rocm_ep_exec, tmp_path, monkeypatch, family):
    pytest.importorskip("onnxruntime_genai")
    name, settings, arguments, operators = FAMILIES[family]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    save_checkpoint(tmp_path / "checkpoint", name, settings)
    build = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", "checkpoint", "-o", "built"]
    built = subprocess.run([*build, *arguments.split()], cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr[-2000:]
    assert {node.op_type for node in onnx.load(tmp_path / "built/model.onnx").graph.node} >= set(operators.split())

    options = [f"--option={key}={value}" for key, value in device.options.items()]
    done = python(GENERATE, before=(*rocm_ep_exec, "--verbose", *options))
    expected, tokens, error = json.loads(done.stdout)
    assert re.search(r"\b(\d\d) of \1 nodes run on", done.stderr)
    assert tokens == expected
    assert error < (1e-4 if "fp32" in arguments else 1e-2)
