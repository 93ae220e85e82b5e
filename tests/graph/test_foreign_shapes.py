import pytest
from onnx import parser

from rocm_ep._graph.load import load_model


@pytest.mark.parametrize("opset", [11, 21])
def test_ranks_and_types_pass_through_a_chain_of_onnxruntime_operators(opset):
    text = f"""<ir_version: 8, opset_import: ["" : {opset}, "com.microsoft" : 1]>
    g (int32[b, s] ids, float16[9, 8] table, float16[8] v, uint8[8, 1, 8] codes, int32[b] lengths) => (y) {{
        embedded, ends = com.microsoft.EmbedLayerNormalization(ids, , table, table, , v, v)
        projected = com.microsoft.MatMulNBits<K = 8, N = 8, block_size = 16>(embedded, codes, v)
        attended, keys, values = com.microsoft.GroupQueryAttention(projected, , , , , lengths, lengths)
        normalized, , gain, total = com.microsoft.SkipSimplifiedLayerNormalization(attended, embedded, v)
        y = com.microsoft.FusedMatMul(total, v) }}"""
    types = load_model(parser.parse_model(text).SerializeToString()).graph.types
    found = {name: (types[name].dtype, len(types[name].shape)) for name in ("ends", "projected", "keys", "gain", "y")}
    assert found == {"ends": ("i4", 1), "projected": ("f2", 3), "keys": ("f2", 4), "gain": ("f4", 3), "y": ("f2", 2)}
