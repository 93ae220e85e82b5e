"""What ONNX Runtime calls the plugin's providers."""

# The plugin's name for each of our providers. ONNX Runtime keeps CUDAExecutionProvider for its own.
PLUGIN_NAMES = {
    "ROCMExecutionProvider": "ROCMExecutionProvider",
    "CUDAExecutionProvider": "RocmEpCudaExecutionProvider",
}
