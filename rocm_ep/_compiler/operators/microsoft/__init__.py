"""ONNX Runtime's own operators, which its optimisers and quantisers write into models."""

MICROSOFT = "com.microsoft"
