"""Times rocm-ep beside the providers of ONNX Runtime that are installed."""
