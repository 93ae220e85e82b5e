// What hipify cannot derive from providers/cuda/platform.h.
#pragma once

#include "driver_types.h"

#define ROCM_EP_PLATFORM_CONSTANTS(X)          \
  X(hipDeviceAttributeIntegrated, 16)          \
  X(hipDeviceAttributeMultiprocessorCount, 63) \
  X(hipEventReleaseToSystem, 0x80000000)       \
  X(hipHostMallocNonCoherent, 0x80000000)

#define ROCM_EP_PLATFORM_FUNCTIONS(X) \
  X(hipRuntimeGetVersion, int*)       \
  X(hipGetLastError)                  \
  X(hipGetDevice, int*)               \
  X(hipSetDevice, int)

namespace rocm_ep {

ROCM_EP_PLATFORM_CONSTANTS(ROCM_EP_CONSTANT)

struct hipKernelNodeParams {
  Grid blockDim;
  void** extra;
  void* func;
  Grid gridDim;
  void** kernelParams;
  unsigned sharedMemBytes;
};

namespace platform {

using Context = int;  // HIP's contexts are deprecated, and a thread has a current device instead

// HIP's graphs have given wrong results, and a second stream has held an idle Radeon at full load.
inline constexpr char kGraphOption[] = "enable_hip_graph";
inline constexpr bool kGraphsByDefault = false;
inline constexpr bool kOneStreamPerDevice = true;
inline constexpr bool kOverlapsKernels = false;
inline constexpr bool kTf32ByDefault = false;
// Each piece goes to a copy engine, and its event to the compute queue, with a wait for a signal each way.
inline constexpr size_t kMinPieceBytes = 1 << 20;
inline constexpr size_t kMaxPieceBytes = 2 << 20;
// HIP pins a large array for such a copy, which has stalled Radeons for seconds.
inline constexpr bool kCopiesPageableMemoryWell = false;
// Coherent host memory is not cached, and some atomic operations on it do nothing. The other kind behaves as the
// device's own does, and agrees with the host only at an event that has the second flag.
inline constexpr unsigned kCachedHostMemoryFlags = hipHostMallocNonCoherent;
inline constexpr unsigned kSystemFenceFlags = hipEventReleaseToSystem;
inline constexpr char kInstallRemedy[] =
    "Install ROCm 6.0 or later, and set ROCM_PATH if it is not in /opt/rocm. "
    "To try rocm-ep with no GPU, set ROCM_EP_EMULATE=gfx942.";
inline constexpr char kNoDeviceRemedy[] =
    "Check that the amdgpu driver is loaded, that you may open /dev/kfd (join the group render), and that "
    "HIP_VISIBLE_DEVICES allows the card. WSL has neither that driver nor /dev/kfd, and needs librocdxg. "
    "`rocm-ep doctor` checks all of these. To try rocm-ep with no GPU, set ROCM_EP_EMULATE=gfx942.";

}  // namespace platform
}  // namespace rocm_ep
