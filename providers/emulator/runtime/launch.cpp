#include "launch.h"

#include <cstring>

#include "cache.h"
#include "machine.h"
#include "workers.h"

namespace emulator {

Handles<hipFunction_t, const Function>& functions() {
  static auto& instance = *new Handles<hipFunction_t, const Function>("kernel");
  return instance;
}

Launch::Launch(const hipKernelNodeParams& request)
    : handle_(static_cast<hipFunction_t>(request.func)),
      function_(functions().get(handle_)),
      blocks_{request.gridDim.x, request.gridDim.y, request.gridDim.z},
      threads_{request.blockDim.x, request.blockDim.y, request.blockDim.z},
      lds_bytes_(request.sharedMemBytes) {
  try {
    if (request.extra) fail(hipErrorNotSupported, "the emulated device takes arguments only as kernelParams");
    check_limits();
    copy_arguments(request.kernelParams);
    check_pointers();
  } catch (const Error& error) {
    fail(error.code, "kernel ", function_->name, ": ", error.message);
  }
}

void Launch::check_limits() const {
  const std::pair<uint64_t, uint64_t> axes[] = {
      {blocks_.x, threads_.x}, {blocks_.y, threads_.y}, {blocks_.z, threads_.z}};
  uint64_t block_threads = 1, block_count = 1;
  for (const auto& [blocks, threads] : axes) {
    if (blocks == 0 || threads == 0) fail(hipErrorInvalidValue, "the grid or the block is empty");
    if ((block_threads *= threads) > kMaxBlockThreads) {
      fail(hipErrorInvalidValue, "a block may have at most ", kMaxBlockThreads, " threads");
    }
    if (blocks * threads > UINT32_MAX || (block_count *= blocks) > UINT32_MAX) {
      fail(hipErrorInvalidConfiguration, "the grid must have under 2^32 blocks, and under 2^32 threads on each axis");
    }
  }
  if (block_threads > function_->kernel.max_threads) {
    fail(hipErrorLaunchFailure, "a block of ", block_threads, " threads is over its launch bound of ",
         function_->kernel.max_threads);
  }
  const size_t lds_bytes = lds_bytes_ + function_->module->least_static_lds_bytes();
  if (lds_bytes > kLdsBytes) fail(hipErrorInvalidValue, lds_bytes, " bytes of LDS are over the limit of ", kLdsBytes);
}

void Launch::copy_arguments(void* const* arguments) {
  const Kernel& kernel = function_->kernel;
  const auto units = [&](unsigned i) { return 1 + (kernel.parameters[i].size - 1) / sizeof(std::max_align_t); };
  size_t total = 0;
  for (unsigned i = 0; i < kernel.parameter_count; ++i) total += units(i);
  storage_ = std::make_unique<std::max_align_t[]>(total);
  std::max_align_t* next = storage_.get();
  for (unsigned i = 0; i < kernel.parameter_count; next += units(i++)) {
    if (!arguments || !arguments[i]) fail(hipErrorInvalidValue, "argument ", i, " is missing");
    arguments_.push_back(std::memcpy(next, arguments[i], kernel.parameters[i].size));
  }
}

std::vector<std::shared_ptr<const Allocation>> Launch::check_pointers() const {
  const int device = function_->module->device();
  std::vector<std::shared_ptr<const Allocation>> allocations;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (!function_->kernel.parameters[i].is_pointer) continue;
    const void* pointer;
    std::memcpy(&pointer, arguments_[i], sizeof pointer);
    if (!pointer) continue;
    const auto& allocation = allocations.emplace_back(find_allocation(pointer));
    if (!allocation) {
      fail(hipErrorInvalidDevicePointer, "argument ", i, " is not device or pinned memory: ",
           describe_address(pointer));
    }
    if (allocation->type == hipMemoryTypeDevice && allocation->device != device) {
      fail(hipErrorInvalidDevicePointer, "argument ", i, " is on device ", allocation->device, ", not device ", device);
    }
  }
  return allocations;
}

void Launch::check_device(int device) const {
  const int home = functions().get(handle_)->module->device();
  if (home != device) {
    fail(hipErrorInvalidDevice, "kernel ", function_->name, " was loaded on device ", home,
         ", and the stream is on device ", device);
  }
}

void Launch::run() const {
  const Module& module = *function_->module;
  try {
    const auto allocations = check_pointers();  // again, because a graph can outlive the memory that it names
    for (const auto& allocation : allocations) fill_cache(allocation);
    module.place_dynamic_lds(lds_bytes_);
    run_grid({&function_->kernel, arguments_.data(), blocks_, threads_, module.static_lds_bytes(), lds_bytes_});
    for (const auto& allocation : allocations) allocation->check_padding();
  } catch (const Error& error) {
    fail(error.code, "kernel ", function_->name, ": ", error.message);
  }
}

}  // namespace emulator
