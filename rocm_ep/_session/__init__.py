"""The interface of onnxruntime, over our providers and its own CPU provider."""
