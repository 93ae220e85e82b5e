#include "driver.h"

#include <dlfcn.h>

#include "error.h"

namespace rocm_ep {

Driver::Driver(void* library, std::string path, bool emulated)
    : library(library), path(std::move(path)), emulated(emulated) {
  const auto resolve = [this](const char* name) {
    void* const address = dlsym(this->library, name);
    if (!address) fail(ROCM_EP_UNAVAILABLE, this->path, " has no ", name, ". ", platform::kInstallRemedy);
    return address;
  };
#define ROCM_EP_RESOLVE(name, ...) name = reinterpret_cast<decltype(name)>(resolve(#name));
  ROCM_EP_DRIVER_FUNCTIONS(ROCM_EP_RESOLVE)
  ROCM_EP_PLATFORM_FUNCTIONS(ROCM_EP_RESOLVE)
#undef ROCM_EP_RESOLVE
}

int Driver::count_devices() const {
  int count = 0;
  CUresult status = cuInit(0);
  if (status == CUDA_SUCCESS) status = cuDeviceGetCount(&count);
  if (status == CUDA_SUCCESS && count > 0) return count;
  if (emulated) fail(ROCM_EP_UNAVAILABLE, "The emulated device could not start: ", describe(status), ".");
  fail(ROCM_EP_UNAVAILABLE, path, " found no GPU", status == CUDA_SUCCESS ? "" : ": " + describe(status), ". ",
       platform::kNoDeviceRemedy);
}

std::string Driver::describe(CUresult status) const {
  const char *name = nullptr, *description = nullptr;
  cuGetErrorString(status, &description);
  const std::string detail = description ? join(" (", description, ")") : "";
  cuGetErrorName(status, &name);
  return (name ? name : join("status ", status)) + detail;
}

void Driver::raise(CUresult status, const std::string& call) const {
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ROCM_EP_OUT_OF_MEMORY, call, " failed: ", describe(status), ". Use smaller inputs, or free other memory.");
  }
  fail(ROCM_EP_FAILED, call, " failed: ", describe(status), ".");
}

}  // namespace rocm_ep
