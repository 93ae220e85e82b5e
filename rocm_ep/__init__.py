"""ROCMExecutionProvider for ONNX models."""
