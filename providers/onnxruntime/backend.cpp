#include "backend.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

namespace rocm_ep {
namespace {

// ONNX Runtime keeps the name CUDAExecutionProvider for its own.
constexpr Vendor kVendors[] = {
    {"ROCMExecutionProvider", "librocm_ep_rocm.so", "AMD", 0x1002, "Hip"},
    {"RocmEpCudaExecutionProvider", "librocm_ep_cuda.so", "NVIDIA", 0x10de, "Cuda"},
};

// Plans come from the compiler or from a compiled model, and so the provider never has to call back.
constexpr RocmEpHost kHost = {};

const RocmEpProviderApi& load_library(const char* name) {
  Dl_info plugin{};
  dladdr(kVendors, &plugin);
  const std::filesystem::path path = std::filesystem::path(plugin.dli_fname).replace_filename(name);
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(ROCM_EP_UNAVAILABLE, dlerror(), ". Keep rocm-ep's libraries together in one folder.");
  const auto get_api =
      reinterpret_cast<decltype(&rocm_ep_get_provider_api)>(dlsym(library, "rocm_ep_get_provider_api"));
  const RocmEpProviderApi* const api = get_api ? get_api(ROCM_EP_ABI_VERSION) : nullptr;
  if (!api || api->abi_version != ROCM_EP_ABI_VERSION) {
    fail(ROCM_EP_UNAVAILABLE, path.string(), " is of another version than the plugin. Reinstall rocm-ep.");
  }
  return *api;
}

}  // namespace

Provider::Provider(const RocmEpProviderApi& api, const Entries& options) : api(api) {
  std::vector<RocmEpOption> pairs;
  for (const auto& [key, value] : options) pairs.push_back({key.c_str(), value.c_str()});
  check(api.open(&kHost, pairs.data(), pairs.size(), &handle));
  api.describe(handle, &info);
}

void Provider::copy(void* to, RocmEpMemory to_memory, const void* from, RocmEpMemory from_memory, size_t size,
                    RocmEpStream* stream) const {
  check(api.copy(handle, to, to_memory, from, from_memory, size, stream));
  if (stream) check(api.synchronize_stream(handle, stream));
}

Backend& Backend::find() {
  std::optional<Error> first_failure;
  for (const Vendor& vendor : kVendors) {
    try {
      const RocmEpProviderApi& api = load_library(vendor.library);
      int32_t count = 0;
      if (const RocmEpStatus status = api.count_devices(&count)) throw Error(status, api.last_error());
      return kServesGenai ? for_genai(vendor, api) : *new Backend(vendor, api, count);
    } catch (const Error& error) {
      if (!first_failure) first_failure = error;
    }
  }
  fail(ROCM_EP_UNAVAILABLE, kVendors[0].provider_name, " cannot be used. ", first_failure->what());
}

Backend& Backend::for_genai(Vendor vendor, const RocmEpProviderApi& api) {
  vendor.offered_name = "WebGpuExecutionProvider";
  vendor.memory_name = "WebGPU_Buf";
  vendor.memory_vendor_id = 0;
  // genai keeps a session until its static destructors run, which is after those of the GPU's runtime.
  static auto& made = *new std::vector<Backend*>;
  made.push_back(new Backend(vendor, api, 1));
  std::atexit([] {
    for (Backend* backend : made) {
      backend->api_.close = [](RocmEpProvider*) {};
      backend->api_.deallocate = [](RocmEpProvider*, void*) {};
    }
  });
  return *made.back();
}

const Provider& Backend::provider_for(uint32_t device_id) {
  if (device_id >= providers_.size()) {
    fail(ROCM_EP_INVALID_INPUT, "There is no GPU ", device_id, ". Choose a device_id below ", device_count, ".");
  }
  std::atomic<const Provider*>& provider = providers_[device_id];
  if (!provider) {
    const std::lock_guard lock(mutex_);
    if (!provider) provider = new Provider(api, {{"device_id", std::to_string(device_id)}});
  }
  return *provider;
}

}  // namespace rocm_ep
