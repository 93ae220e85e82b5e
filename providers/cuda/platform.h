// What is NVIDIA's alone. providers/rocm/ has the same for AMD; everything in portable/ serves both.
#pragma once

#include "driver_types.h"

#define ROCM_EP_PLATFORM_CONSTANTS(X)                 \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)     \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, 1)         \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)

#define ROCM_EP_PLATFORM_FUNCTIONS(X)               \
  X(cuDevicePrimaryCtxRetain, CUcontext*, CUdevice) \
  X(cuCtxPushCurrent_v2, CUcontext)                 \
  X(cuCtxPopCurrent_v2, CUcontext*)                 \
  X(cuFuncSetAttribute, CUfunction, int, int)       \
  X(cuGraphAddDependencies_v2, CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*, size_t)

namespace rocm_ep {

ROCM_EP_PLATFORM_CONSTANTS(ROCM_EP_CONSTANT)

using CUcontext = struct CUctx_st*;

struct CUDA_KERNEL_NODE_PARAMS_v2 {
  CUfunction func;
  unsigned gridDimX, gridDimY, gridDimZ;
  unsigned blockDimX, blockDimY, blockDimZ;
  unsigned sharedMemBytes;
  void** kernelParams;
  void** extra;
  void* kern;
  CUcontext ctx;
};

struct CUgraphEdgeData {
  unsigned char from_port, to_port, type, reserved[5];
};

namespace platform {

using Context = CUcontext;

inline constexpr char kGraphOption[] = "enable_cuda_graph";
inline constexpr bool kGraphsByDefault = true;
inline constexpr bool kOverlapsKernels = true;
inline constexpr bool kTf32ByDefault = true;
inline constexpr bool kOneStreamPerDevice = false;
// Queueing a copy costs about as much as moving 32 KiB, and a piece should stay in the host's cache.
inline constexpr size_t kMinPieceBytes = 192 << 10;
inline constexpr size_t kMaxPieceBytes = 1 << 20;
inline constexpr bool kCopiesPageableMemoryWell = true;
inline constexpr unsigned kCachedHostMemoryFlags = 0;
inline constexpr unsigned kSystemFenceFlags = 0;
inline constexpr char kInstallRemedy[] = "Install an NVIDIA driver for CUDA 13 or later.";
inline constexpr char kNoDeviceRemedy[] = "Check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES allows it.";

}  // namespace platform
}  // namespace rocm_ep
