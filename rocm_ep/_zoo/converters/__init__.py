"""A module per checkpoint layout that is not ONNX. Each has `convert(checkpoint: bytes) -> bytes`."""
