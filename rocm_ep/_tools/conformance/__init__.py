"""Runs ONNX's node cases, and says what became of each."""
