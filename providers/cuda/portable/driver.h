// The driver, loaded at run time. Tests check both lists below against each vendor's real header.
#pragma once

#include <string>

#include "driver_types.h"
#include "platform.h"

// The constants whose values both vendors share. The others are in platform.h.
#define ROCM_EP_DRIVER_CONSTANTS(X)      \
  X(CUDA_SUCCESS, 0)                     \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)         \
  X(CU_STREAM_NON_BLOCKING, 1)           \
  X(CU_EVENT_DISABLE_TIMING, 2)          \
  X(CU_MEMHOSTALLOC_PORTABLE, 1)         \
  X(CU_MEMHOSTALLOC_DEVICEMAP, 2)        \
  X(CU_MEMORYTYPE_HOST, 1)               \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
  X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)  \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)

// Exported symbol, then parameters. NVIDIA's unversioned symbols keep the signatures of 2008, hence each _v2.
#define ROCM_EP_DRIVER_FUNCTIONS(X)                                                                                \
  X(cuInit, unsigned)                                                                                              \
  X(cuGetErrorName, CUresult, const char**)                                                                        \
  X(cuGetErrorString, CUresult, const char**)                                                                      \
  X(cuDeviceGetCount, int*)                                                                                        \
  X(cuDeviceGet, CUdevice*, int)                                                                                   \
  X(cuDeviceGetAttribute, int*, int, CUdevice)                                                                     \
  X(cuMemAlloc_v2, CUdeviceptr*, size_t)                                                                           \
  X(cuMemFree_v2, CUdeviceptr)                                                                                     \
  X(cuMemHostAlloc, void**, size_t, unsigned)                                                                      \
  X(cuMemFreeHost, void*)                                                                                          \
  X(cuMemHostGetDevicePointer_v2, CUdeviceptr*, void*, unsigned)                                                   \
  X(cuPointerGetAttributes, unsigned, int*, void**, CUdeviceptr)                                                   \
  X(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void*, size_t, CUstream)                                              \
  X(cuMemcpyDtoHAsync_v2, void*, CUdeviceptr, size_t, CUstream)                                                    \
  X(cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)                                              \
  X(cuMemcpyPeerAsync, CUdeviceptr, platform::Context, CUdeviceptr, platform::Context, size_t, CUstream)           \
  X(cuCtxSynchronize)                                                                                              \
  X(cuStreamCreate, CUstream*, unsigned)                                                                           \
  X(cuStreamDestroy_v2, CUstream)                                                                                  \
  X(cuStreamSynchronize, CUstream)                                                                                 \
  X(cuEventCreate, CUevent*, unsigned)                                                                             \
  X(cuEventDestroy_v2, CUevent)                                                                                    \
  X(cuEventRecord, CUevent, CUstream)                                                                              \
  X(cuEventSynchronize, CUevent)                                                                                   \
  X(cuEventElapsedTime_v2, float*, CUevent, CUevent)                                                               \
  X(cuModuleLoadData, CUmodule*, const void*)                                                                      \
  X(cuModuleUnload, CUmodule)                                                                                      \
  X(cuModuleGetFunction, CUfunction*, CUmodule, const char*)                                                       \
  X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,    \
    void**, void**)                                                                                                \
  X(cuGraphCreate, CUgraph*, unsigned)                                                                             \
  X(cuGraphDestroy, CUgraph)                                                                                       \
  X(cuGraphAddKernelNode_v2, CUgraphNode*, CUgraph, const CUgraphNode*, size_t, const CUDA_KERNEL_NODE_PARAMS_v2*) \
  X(cuGraphInstantiateWithFlags, CUgraphExec*, CUgraph, unsigned long long)                                        \
  X(cuGraphExecKernelNodeSetParams_v2, CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS_v2*)                \
  X(cuGraphExecDestroy, CUgraphExec)                                                                               \
  X(cuGraphLaunch, CUgraphExec, CUstream)

// A function's name as text, which follows the name through hipify.
#define ROCM_EP_NAME(function) #function

// Calls a driver function, and throws an error that names it if it fails.
#define ROCM_EP_CALL(driver, function, ...) (driver).check((driver).function(__VA_ARGS__), #function)

namespace rocm_ep {

ROCM_EP_DRIVER_CONSTANTS(ROCM_EP_CONSTANT)

// Like all that the library shares between providers, a Driver is never destroyed: threads may run during exit.
struct Driver {
  // Resolves the functions of a library that dlopen has opened.
  Driver(void* library, std::string path, bool emulated);

  // Throws in a forked child, where the driver's calls may hang.
  void check_process() const;

  // Starts the driver, and returns how many devices it has: at least one.
  int count_devices() const;

  // Its name and description.
  std::string describe(CUresult status) const;

  void check(CUresult status, const char* call) const {
    if (status != CUDA_SUCCESS) [[unlikely]]
      raise(status, call);
  }
  [[noreturn]] void raise(CUresult status, const std::string& call) const;

  void* const library;
  const std::string path;
  const bool emulated;
  const unsigned fork_depth_at_load;

#define ROCM_EP_DECLARE(name, ...) CUresult (*name)(__VA_ARGS__);
  ROCM_EP_DRIVER_FUNCTIONS(ROCM_EP_DECLARE)
  ROCM_EP_PLATFORM_FUNCTIONS(ROCM_EP_DECLARE)
#undef ROCM_EP_DECLARE
};

// What each vendor's platform.cpp defines.
namespace platform {

const Driver& load_driver();
std::string name_target(const Driver& driver, CUdevice device);
Context retain_context(const Driver& driver, CUdevice device);
// Makes `context` this thread's, and returns what leave_context needs in order to undo that.
Context enter_context(const Driver& driver, Context context);
void leave_context(const Driver& driver, Context context, Context previous) noexcept;
// After a failure that we have dealt with, so that another library does not take it for its own.
void forget_error(const Driver& driver) noexcept;
// False for an address about which the runtime must be asked nothing more.
bool may_describe(const Driver& driver, CUdeviceptr address);
MappingLimits find_mapping_limits(const Driver& driver, CUdevice device);
void allow_lds(const Driver& driver, CUfunction function, unsigned bytes);
CUDA_KERNEL_NODE_PARAMS_v2 describe_node(const Function& function, Grid grid, void** arguments);
// Where kOverlapsKernels: `later` may start once every block of `earlier` has said so, and must wait for it by itself.
void overlap_nodes(const Driver& driver, CUgraph graph, CUgraphNode earlier, CUgraphNode later);

}  // namespace platform
}  // namespace rocm_ep
