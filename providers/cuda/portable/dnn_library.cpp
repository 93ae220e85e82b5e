#include "dnn_library.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "error.h"

namespace rocm_ep {
namespace {

constexpr char kDnnVariable[] = "ROCM_EP_DNN_LIBRARY";

const DnnLibrary* open_dnn_library(const Driver& driver, const std::string& named) {
  std::string failure = "the emulated device has none";
  for (const std::string& path : named.empty() ? platform::list_dnn_libraries(driver) : std::vector{named}) {
    if (void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return new DnnLibrary(driver, library, path);
    failure = dlerror();
    // Why a file that is there does not load says more than that a later one is missing.
    if (std::error_code unreadable; std::filesystem::exists(path, unreadable)) break;
  }
  fail(ROCM_EP_UNAVAILABLE, platform::kDnnName, " could not be loaded: ", failure, ". Install it, or name its file in ",
       kDnnVariable, ".");
}

}  // namespace

const DnnLibrary& DnnLibrary::load(const Driver& driver) {
  static auto& mutex = *new std::mutex;
  static auto& loaded = *new std::map<const Driver*, const DnnLibrary*>;
  const std::lock_guard lock(mutex);
  const DnnLibrary*& library = loaded[&driver];
  if (!library) {  // tried again after a failure
    const char* const named = std::getenv(kDnnVariable);
    library = open_dnn_library(driver, named ? named : "");
  }
  return *library;
}

DnnLibrary::DnnLibrary(const Driver& driver, void* library, std::string path)
    : driver(driver), library(library), path(std::move(path)) {
#define ROCM_EP_RESOLVE_DNN(name, ...) name = reinterpret_cast<decltype(name)>(find(#name));
  ROCM_EP_RESOLVE_DNN(cudnnGetErrorString)
  ROCM_EP_DNN_FUNCTIONS(ROCM_EP_RESOLVE_DNN)
  ROCM_EP_DNN_PLATFORM_FUNCTIONS(ROCM_EP_RESOLVE_DNN)
#undef ROCM_EP_RESOLVE_DNN
}

void* DnnLibrary::find(const char* name) const {
  if (void* const address = dlsym(library, name)) return address;
  fail(ROCM_EP_UNAVAILABLE, path, " has no ", name, ". Install ", platform::kDnnRelease, ".");
}

void DnnLibrary::check(cudnnStatus_t status, const char* call) const {
  if (status == CUDNN_STATUS_SUCCESS) return;
  platform::forget_error(driver);
  fail(ROCM_EP_FAILED, call, " failed: ", cudnnGetErrorString(status), " (status ", status, ").");
}

std::string site_packages() {
  Dl_info info{};
  dladdr(kDnnVariable, &info);
  return std::filesystem::path(info.dli_fname ? info.dli_fname : "").parent_path().parent_path().parent_path();
}

}  // namespace rocm_ep
