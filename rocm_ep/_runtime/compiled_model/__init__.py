"""Compiled models: ONNX files in which an EPContext node holds each GPU partition. See docs/compiled-models.md."""
