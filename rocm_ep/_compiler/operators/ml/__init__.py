"""The arithmetic operators of ai.onnx.ml. Where its specification is vague, they do as ONNX Runtime does."""
