#include <dlfcn.h>

#include "driver.h"
#include "error.h"

namespace rocm_ep::platform {
namespace {

constexpr char kLibrary[] = "libcuda.so.1";

const Driver* open_driver() {
  void* const library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(ROCM_EP_UNAVAILABLE, "The NVIDIA driver could not be loaded: ", dlerror(), ". ", kInstallRemedy);
  return new Driver(library, kLibrary, false);
}

}  // namespace

const Driver& load_driver() {
  static const Driver* const driver = open_driver();  // tried again after a failure
  return *driver;
}

std::string name_target(const Driver& driver, CUdevice device) {
  int major = 0, minor = 0;
  ROCM_EP_CALL(driver, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  ROCM_EP_CALL(driver, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return join("sm_", major, minor);
}

// The primary context is the one that the CUDA runtime uses, so pointers can be exchanged with other libraries.
Context retain_context(const Driver& driver, CUdevice device) {
  Context context = nullptr;
  ROCM_EP_CALL(driver, cuDevicePrimaryCtxRetain, &context, device);
  return context;
}

Context enter_context(const Driver& driver, Context context) {
  ROCM_EP_CALL(driver, cuCtxPushCurrent_v2, context);
  return nullptr;  // the driver's own stack remembers
}

void leave_context(const Driver& driver, Context context, Context) noexcept { driver.cuCtxPopCurrent_v2(&context); }

// The driver API keeps no last error.
void forget_error(const Driver&) noexcept {}

bool may_describe(const Driver&, CUdeviceptr) { return true; }

// Small copies are cheap, and NVIDIA's GPUs do not promise every atomic operation on host memory.
MappingLimits find_mapping_limits(const Driver&, CUdevice) { return {}; }

// A block must ask for more than 48 KiB. Its static LDS counts too, and the plan does not know of that.
void allow_lds(const Driver& driver, CUfunction function, unsigned bytes) {
  if (bytes == 0) return;
  ROCM_EP_CALL(driver, cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               static_cast<int>(bytes));
}

CUDA_KERNEL_NODE_PARAMS_v2 describe_node(const Function& function, Grid grid, void** arguments) {
  return {.func = function.handle,
          .gridDimX = grid.x,
          .gridDimY = grid.y,
          .gridDimZ = grid.z,
          .blockDimX = function.threads,
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = function.lds_bytes,
          .kernelParams = arguments,
          .extra = nullptr,
          .kern = nullptr,
          .ctx = nullptr};
}

void overlap_nodes(const Driver& driver, CUgraph graph, CUgraphNode earlier, CUgraphNode later) {
  constexpr unsigned char kProgrammaticPort = 1;
  const CUgraphEdgeData edge{kProgrammaticPort, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, {}};
  ROCM_EP_CALL(driver, cuGraphAddDependencies_v2, graph, &earlier, &later, &edge, 1);
}

}  // namespace rocm_ep::platform
