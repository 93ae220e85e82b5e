"""Tiny seeded language models, in folders as onnxruntime-genai's builder lays them out."""

import json

import numpy as np
import onnx
from onnx import helper

from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import noise

VOCABULARY, HEADS, SHARED_HEADS, HEAD, CONTEXT = 48, 2, 1, 16, 4096
HIDDEN = HEADS * HEAD
PAD = END = 0


class Decoder(MicrosoftBuilder):
    """Layers are added to `hidden`, and each names the states that it carries."""

    def __init__(self):
        super().__init__()
        self.outputs = []
        mask = self.named_input("attention_mask", np.int64, ["batch", "total"])
        self.last = self.Cast(self.Sub(self.ReduceSum(mask, [1], keepdims=0), [1]), to=onnx.TensorProto.INT32)
        self.total = self.Cast(self.Gather(self.Shape(mask), 1), to=onnx.TensorProto.INT32)
        tokens = self.named_input("input_ids", np.int64, ["batch", "tokens"])
        self.hidden = self.Gather(noise(VOCABULARY, HIDDEN), tokens)

    def named_input(self, name, dtype, shape):
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def named_output(self, value, name, shape):
        (node,) = (node for node in self.nodes if value in node.output)
        node.output[list(node.output).index(value)] = name
        self.outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))

    def project(self, x, rows, columns):
        return self.MatMul(x, noise(rows, columns, seed=len(self.nodes)) / np.float32(rows**0.5))

    def normalised(self):
        return self.SimplifiedLayerNormalization(self.hidden, np.ones(HIDDEN, np.float32))

    def add_attention(self, layer):
        angles = np.outer(np.arange(CONTEXT), 100 ** -np.linspace(0, 1, HEAD // 2)).astype(np.float32)
        shape = ["batch", SHARED_HEADS, "past", HEAD]
        pasts = [self.named_input(f"past_key_values.{layer}.{part}", np.float32, shape) for part in ("key", "value")]
        packed = self.project(self.normalised(), HIDDEN, (HEADS + 2 * SHARED_HEADS) * HEAD)
        inputs = packed, None, None, *pasts, self.last, self.total, np.cos(angles), np.sin(angles)
        heads = {"num_heads": HEADS, "kv_num_heads": SHARED_HEADS}
        mixed, *presents = self.contrib("GroupQueryAttention", *inputs, outputs=3, do_rotary=1, scale=1.0, **heads)
        for present, part in zip(presents, ("key", "value"), strict=True):
            self.named_output(present, f"present.{layer}.{part}", ["batch", SHARED_HEADS, "total", HEAD])
        self.hidden = self.Add(self.hidden, self.project(mixed, HIDDEN, HIDDEN))

    def save(self, folder, providers, *, layers, kind="llama", shares_buffer=True):
        """`providers` is the configuration's list."""
        bias = np.where(np.arange(VOCABULARY) == END, -100, 0).astype(np.float32)  # so that no text ends early
        logits = self.Add(self.project(self.normalised(), HIDDEN, VOCABULARY), bias)
        self.named_output(logits, "logits", ["batch", "tokens", VOCABULARY])
        model = self.proto()
        model.graph.output.extend(self.outputs)
        folder.mkdir()
        onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
        decoder = {
            "session_options": {"provider_options": providers},
            "filename": "model.onnx",
            "head_size": HEAD,
            "hidden_size": HIDDEN,
            "num_attention_heads": HEADS,
            "num_key_value_heads": SHARED_HEADS,
            "num_hidden_layers": layers,
        }
        tokens = {"bos_token_id": 1, "eos_token_id": END, "pad_token_id": PAD, "vocab_size": VOCABULARY}
        config = {
            "model": {"type": kind, "context_length": CONTEXT, "decoder": decoder, **tokens},
            "search": {"max_length": 32, "past_present_share_buffer": shares_buffer},
        }
        (folder / "genai_config.json").write_text(json.dumps(config))


def save_transformer(folder, providers, **settings):
    model = Decoder()
    for layer in range(2):
        model.add_attention(layer)
    model.save(folder, providers, layers=2, **settings)
