// HIP's modules and launches.
#include "launch.h"
#include "machine.h"
#include "stream.h"

namespace emulator {
namespace {

struct LoadedModule {
  std::shared_ptr<const Module> module;
  std::mutex mutex;
  std::map<std::string, hipFunction_t> functions;
};

Handles<hipModule_t, LoadedModule>& modules() {
  static auto& instance = *new Handles<hipModule_t, LoadedModule>("module");
  return instance;
}

}  // namespace

HIP_API hipError_t hipModuleLoadData(hipModule_t* handle, const void* image) {
  return api([&] {
    hipModule_t& result = required(handle);
    const auto loaded = std::make_shared<LoadedModule>();
    loaded->module = std::make_shared<Module>(image);
    result = modules().add(loaded);
  });
}

HIP_API hipError_t hipModuleUnload(hipModule_t handle) {
  return api([&] {
    const auto loaded = modules().remove(handle);
    const std::lock_guard lock(loaded->mutex);
    for (const auto& [name, function] : loaded->functions) functions().remove(function);
  });
}

HIP_API hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t handle, const char* name) {
  return api([&] {
    const auto loaded = modules().get(handle);
    const Kernel& kernel = loaded->module->kernel(&required(name));
    const std::lock_guard lock(loaded->mutex);
    hipFunction_t& known = loaded->functions[name];
    if (!known) known = functions().add(std::make_shared<Function>(Function{loaded->module, kernel, name}));
    required(function) = known;
  });
}

HIP_API hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                         unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds_bytes,
                                         hipStream_t handle, void** arguments, void** extra) {
  return api([&] {
    const auto stream = find_stream(handle);
    const auto launch = std::make_shared<const Launch>(hipKernelNodeParams{
        {block_x, block_y, block_z}, extra, function, {grid_x, grid_y, grid_z}, arguments, lds_bytes});
    launch->check_device(stream->device());
    stream->enqueue([launch] { launch->run(); });
  });
}

}  // namespace emulator
