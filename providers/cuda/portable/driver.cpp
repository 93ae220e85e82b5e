#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include "error.h"

namespace rocm_ep {
namespace {

// How many forks lie between this process and the one that first loaded a driver. Reading it needs no system call.
unsigned fork_depth = 0;

unsigned watch_forks() {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });
  return fork_depth;
}

}  // namespace

Driver::Driver(void* library, std::string path, bool emulated)
    : library(library), path(std::move(path)), emulated(emulated), fork_depth_at_load(watch_forks()) {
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

void Driver::check_process() const {
  if (fork_depth == fork_depth_at_load) [[likely]]
    return;
  fail(ROCM_EP_UNAVAILABLE, "This process was forked after its parent had used the GPU, whose runtime does not ",
       "survive that. Start it with multiprocessing's 'spawn' method, or fork before the first use of rocm-ep.");
}

int Driver::count_devices() const {
  check_process();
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
  platform::forget_error(*this);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ROCM_EP_OUT_OF_MEMORY, call, " failed: ", describe(status), ". Use smaller inputs, or free other memory.");
  }
  fail(ROCM_EP_FAILED, call, " failed: ", describe(status), ".");
}

}  // namespace rocm_ep
