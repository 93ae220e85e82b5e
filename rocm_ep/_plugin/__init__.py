"""The Python side of the plugin for stock ONNX Runtime, whose native side is providers/onnxruntime/."""
