// A stand-in libcuda.so.1 over the emulated device, so that the CUDA provider's own code runs with no GPU.
//
// It is written against the real cuda.h, which therefore decides each symbol's version and each struct's layout, and it
// keeps the rules in which NVIDIA differs from AMD: a current context, the opt-in for LDS, and the limits of a grid.
// It cannot run a cubin, so every cubin stands for the emulated image that MOCK_CUDA_IMAGE names.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "hip_types.h"

namespace {

constexpr unsigned kLdsWithoutAsking = 48 << 10;
constexpr unsigned kMaxGridYZ = 65535;

void* emulator_library = nullptr;
int context_of_device[1];
thread_local std::vector<CUcontext> contexts;
thread_local std::string calls;
std::mutex mutex;
std::map<CUfunction, unsigned> allowed_lds;

// The two vendors' status codes agree where the provider looks at them.
template <class... Arguments>
CUresult forward(const char* name, Arguments... arguments) {
  if (!emulator_library) return CUDA_ERROR_NOT_INITIALIZED;
  return reinterpret_cast<CUresult (*)(Arguments...)>(dlsym(emulator_library, name))(arguments...);
}

template <class... Arguments>
CUresult in_context(const char* name, Arguments... arguments) {
  if (contexts.empty()) std::abort();  // not a status, which a destructor would drop
  if (calls.size() < 4096) (calls += name) += ' ';
  return forward(name, arguments...);
}

bool can_launch(CUfunction function, unsigned grid_y, unsigned grid_z, unsigned lds_bytes) {
  const std::lock_guard lock(mutex);
  const auto allowed = allowed_lds.find(function);
  return grid_y <= kMaxGridYZ && grid_z <= kMaxGridYZ &&
         lds_bytes <= (allowed == allowed_lds.end() ? kLdsWithoutAsking : allowed->second);
}

void* start_emulator() {
  void* const library = dlopen(std::getenv("MOCK_CUDA_EMULATOR"), RTLD_NOW | RTLD_LOCAL);
  if (!library) return nullptr;
  setenv("ROCM_EP_EMULATE", "gfx1201", 1);
  reinterpret_cast<int (*)(unsigned)>(dlsym(library, "hipInit"))(0);
  unsetenv("ROCM_EP_EMULATE");
  return library;
}

}  // namespace

extern "C" {

// The emulator's functions that this thread has reached since it last asked, and then how many contexts it has pushed.
const char* mock_take_calls() {
  thread_local std::string taken;
  taken = calls + std::to_string(contexts.size());
  calls.clear();
  return taken.c_str();
}

CUresult cuInit(unsigned flags) {
  [[maybe_unused]] static const bool started = (emulator_library = start_emulator());
  return forward("hipInit", flags);
}

CUresult cuDeviceGetCount(int* count) {
  *count = std::size(context_of_device);
  return forward("hipInit", 0);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  static const std::map<CUdevice_attribute, int> known = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                                          {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                                                          {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132}};
  if (!known.contains(attribute)) return CUDA_ERROR_INVALID_VALUE;
  *value = known.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = reinterpret_cast<CUcontext>(&context_of_device[device]);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context != reinterpret_cast<CUcontext>(context_of_device)) return CUDA_ERROR_INVALID_CONTEXT;
  contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (contexts.empty()) std::abort();
  if (context) *context = contexts.back();
  contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* cubin) {
  if (std::memcmp(cubin, "\177ELF", 4) != 0) return CUDA_ERROR_INVALID_IMAGE;
  static const std::string image = [] {
    std::ifstream file(std::getenv("MOCK_CUDA_IMAGE"), std::ios::binary);
    return std::string(std::istreambuf_iterator<char>(file), {});
  }();
  return in_context("hipModuleLoadData", module, image.data());
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(mutex);
  allowed_lds[function] = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned lds_bytes, CUstream stream, void** arguments,
                        void** extra) {
  if (!can_launch(function, grid_y, grid_z, lds_bytes)) return CUDA_ERROR_INVALID_VALUE;
  return in_context("hipModuleLaunchKernel", function, grid_x, grid_y, grid_z, block_x, block_y, block_z, lds_bytes,
                    stream, arguments, extra);
}

static bool is_valid_node(const CUDA_KERNEL_NODE_PARAMS* p) {
  return !p->kern && !p->ctx && can_launch(p->func, p->gridDimY, p->gridDimZ, p->sharedMemBytes);
}

static hipKernelNodeParams as_hip_node(const CUDA_KERNEL_NODE_PARAMS* p) {
  return {{p->blockDimX, p->blockDimY, p->blockDimZ}, p->extra,        p->func,
          {p->gridDimX, p->gridDimY, p->gridDimZ},    p->kernelParams, p->sharedMemBytes};
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* p) {
  if (!is_valid_node(p)) return CUDA_ERROR_INVALID_VALUE;
  const hipKernelNodeParams request = as_hip_node(p);
  return in_context("hipGraphAddKernelNode", node, graph, after, count, &request);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* p) {
  if (!is_valid_node(p)) return CUDA_ERROR_INVALID_VALUE;
  const hipKernelNodeParams request = as_hip_node(p);
  return in_context("hipGraphExecKernelNodeSetParams", graph, node, &request);
}

// NVIDIA gives memory that it does not know the type 0, where the emulated device must not be asked.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
  CUpointer_attribute ordinal = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
  int device = 0;
  void* answer = &device;
  if (const CUresult status = forward("hipDrvPointerGetAttributes", 1, &ordinal, &answer, address)) return status;
  if (device >= 0) return forward("hipDrvPointerGetAttributes", count, attributes, values, address);
  for (unsigned i = 0; i < count; ++i) *static_cast<int*>(values[i]) = attributes[i] == ordinal ? device : 0;
  return CUDA_SUCCESS;
}

// clang-format off
CUresult cuGetErrorName(CUresult a, const char** b) { return forward("hipDrvGetErrorName", a, b); }
CUresult cuGetErrorString(CUresult a, const char** b) { return forward("hipDrvGetErrorString", a, b); }
CUresult cuDeviceGet(CUdevice* a, int b) { return forward("hipDeviceGet", a, b); }
CUresult cuMemAlloc(CUdeviceptr* a, size_t b) { return in_context("hipMalloc", a, b); }
CUresult cuMemFree(CUdeviceptr a) { return in_context("hipFree", a); }
CUresult cuMemHostAlloc(void** a, size_t b, unsigned c) { return in_context("hipHostMalloc", a, b, c); }
CUresult cuMemFreeHost(void* a) { return in_context("hipHostFree", a); }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* a, void* b, unsigned c) { return in_context("hipHostGetDevicePointer", a, b, c); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr a, const void* b, size_t c, CUstream d) { return in_context("hipMemcpyHtoDAsync", a, b, c, d); }
CUresult cuMemcpyDtoHAsync(void* a, CUdeviceptr b, size_t c, CUstream d) { return in_context("hipMemcpyDtoHAsync", a, b, c, d); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr a, CUdeviceptr b, size_t c, CUstream d) { return in_context("hipMemcpyDtoDAsync", a, b, c, d); }
CUresult cuMemcpyPeerAsync(CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream) { return CUDA_ERROR_INVALID_CONTEXT; }
CUresult cuCtxSynchronize() { return in_context("hipDeviceSynchronize"); }
CUresult cuStreamCreate(CUstream* a, unsigned b) { return in_context("hipStreamCreateWithFlags", a, b); }
CUresult cuStreamDestroy(CUstream a) { return in_context("hipStreamDestroy", a); }
CUresult cuStreamSynchronize(CUstream a) { return in_context("hipStreamSynchronize", a); }
CUresult cuEventCreate(CUevent* a, unsigned b) { return in_context("hipEventCreateWithFlags", a, b); }
CUresult cuEventDestroy(CUevent a) { return in_context("hipEventDestroy", a); }
CUresult cuEventRecord(CUevent a, CUstream b) { return in_context("hipEventRecord", a, b); }
CUresult cuEventElapsedTime(float* a, CUevent b, CUevent c) { return in_context("hipEventElapsedTime", a, b, c); }
CUresult cuEventSynchronize(CUevent a) { return in_context("hipEventSynchronize", a); }
CUresult cuModuleUnload(CUmodule a) { return in_context("hipModuleUnload", a); }
CUresult cuModuleGetFunction(CUfunction* a, CUmodule b, const char* c) { return in_context("hipModuleGetFunction", a, b, c); }
CUresult cuGraphCreate(CUgraph* a, unsigned b) { return in_context("hipGraphCreate", a, b); }
// No kernel that runs here starts early.
CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*, size_t) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuGraphDestroy(CUgraph a) { return in_context("hipGraphDestroy", a); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* a, CUgraph b, unsigned long long c) { return in_context("hipGraphInstantiateWithFlags", a, b, c); }
CUresult cuGraphExecDestroy(CUgraphExec a) { return in_context("hipGraphExecDestroy", a); }
CUresult cuGraphLaunch(CUgraphExec a, CUstream b) { return in_context("hipGraphLaunch", a, b); }
// clang-format on

}  // extern "C"
