// Who a build of the plugin serves. Each has a library of its own, because onnxruntime-genai loads a second copy of
// ONNX Runtime into a Python process, and the plugin's table of functions can belong to only one.
#pragma once

namespace rocm_ep {

// onnxruntime-genai puts its caches in device memory only for the providers in a fixed table. Its AMDGPU entry refuses
// beams and a second turn, and its CUDA entries need NVIDIA's libraries. The WebGPU entry has neither limit, and treats
// memory as opaque. So for genai we offer one GPU, under that entry's names.
extern const bool kServesGenai;

}  // namespace rocm_ep
