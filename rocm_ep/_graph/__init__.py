"""ONNX graphs as small frozen dataclasses. Protobuf stays in this package."""
