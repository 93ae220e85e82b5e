"""What `fp16_enable` means, as a model for ONNX Runtime's CPU provider to run."""

import onnx
import onnxruntime
from onnx import TensorProto, helper


def write_with_half_operands(source, destination):
    """The operands of each matrix product and dense convolution pass through float16, with BatchNorm folded first."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(destination)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    model, nodes = onnx.load(destination), []
    for node in model.graph.node:
        groups = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
        if node.op_type in ("Conv", "Gemm", "MatMul") and groups == 1:
            for position in (0, 1):
                half, rounded = f"half {len(nodes)}", f"rounded {len(nodes)}"
                nodes.append(helper.make_node("Cast", [node.input[position]], [half], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [half], [rounded], to=TensorProto.FLOAT))
                node.input[position] = rounded
        nodes.append(node)
    graph = helper.make_graph(nodes, "rounded", model.graph.input, model.graph.output, model.graph.initializer)
    onnx.save(helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version), destination)
