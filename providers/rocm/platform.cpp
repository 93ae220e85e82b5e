#include <dlfcn.h>

#include <string_view>

#include "driver.h"
#include "error.h"

namespace rocm_ep::platform {

// hipDeviceProp_t is renamed and laid out anew from time to time. In every version it starts with the marketing name,
// and the only other text is the architecture, as in "gfx90a:sramecc+:xnack-". So that is searched for.
std::string name_target(const Driver& driver, hipDevice_t device) {
  constexpr size_t kMarketingNameBytes = 256;
  void* function = dlsym(driver.library, "hipGetDevicePropertiesR0600");
  if (!function) function = dlsym(driver.library, "hipGetDeviceProperties");
  if (!function) fail(ROCM_EP_UNAVAILABLE, driver.path, " has no hipGetDeviceProperties. ", kInstallRemedy);
  alignas(16) char properties[8192] = {};
  driver.check(reinterpret_cast<hipError_t (*)(void*, int)>(function)(properties, device), "hipGetDeviceProperties");

  // From the end, because a binary UUID comes earlier.
  const std::string_view fields = std::string_view(properties, sizeof properties).substr(kMarketingNameBytes);
  const size_t start = fields.rfind("gfx");
  if (start == std::string_view::npos) {
    fail(ROCM_EP_UNAVAILABLE, driver.path, " does not name the architecture of device ", device, ". ", kInstallRemedy);
  }
  const size_t end = fields.find_first_of(std::string_view(":\0", 2), start);
  return join(driver.emulated ? "emulated-" : "", fields.substr(start, end - start));
}

Context retain_context(const Driver&, hipDevice_t device) { return device; }

Context enter_context(const Driver& driver, Context context) {
  Context previous = 0;
  ROCM_EP_CALL(driver, hipGetDevice, &previous);
  if (previous != context) ROCM_EP_CALL(driver, hipSetDevice, context);
  return previous;
}

void leave_context(const Driver& driver, Context context, Context previous) noexcept {
  if (previous != context) driver.hipSetDevice(previous);
}

// PyTorch reads the thread's last error after each of its launches.
void forget_error(const Driver& driver) noexcept { driver.hipGetLastError(); }

// Asked for the type of an address that they do not know, HIP 6.0 and 6.1 follow a pointer that they read from it.
bool may_describe(const Driver& driver, hipDeviceptr_t address) {
  int attribute = HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, device = -1;
  void* answer = &device;
  ROCM_EP_CALL(driver, hipDrvPointerGetAttributes, 1, &attribute, &answer, address);
  return device >= 0;
}

// Even the smallest copy goes to a copy engine in HIP 6.0 to 6.3, and the host then waits up to 10 microseconds for it.
// On a card, though, each launch that reads a mapped input may have to cross the bus for it.
MappingLimits find_mapping_limits(const Driver& driver, hipDevice_t device) {
  int is_integrated = 0;  // which HIP reports from 6.2
  ROCM_EP_CALL(driver, hipDeviceGetAttribute, &is_integrated, hipDeviceAttributeIntegrated, device);
  if (is_integrated) return {.input_bytes = 64 << 20, .input_launches = SIZE_MAX, .output_bytes = 64 << 20};
  return {.input_bytes = 16 << 10, .input_launches = 8, .output_bytes = 128 << 10};
}

// A block may use all the LDS without asking.
void allow_lds(const Driver&, hipFunction_t, unsigned) {}

// `func` is documented as a host stub, and the runtime takes a module's function too.
hipKernelNodeParams describe_node(const Function& function, Grid grid, void** arguments) {
  return {.blockDim = {function.threads, 1, 1},
          .extra = nullptr,
          .func = function.handle,
          .gridDim = grid,
          .kernelParams = arguments,
          .sharedMemBytes = function.lds_bytes};
}

void overlap_nodes(const Driver&, hipGraph_t, hipGraphNode_t, hipGraphNode_t) {
  fail(ROCM_EP_FAILED, "HIP cannot start a kernel before the one before it has ended.");
}

}  // namespace rocm_ep::platform
