// A kernel with its grid and a copy of its arguments.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "handles.h"
#include "memory.h"
#include "module.h"

namespace emulator {

struct Function {
  std::shared_ptr<const Module> module;
  const Kernel& kernel;
  std::string name;
};

Handles<hipFunction_t, const Function>& functions();

class Launch {
 public:
  // Throws if the launch breaks one of AMD's limits, or passes a pointer that the device cannot use.
  explicit Launch(const hipKernelNodeParams& request);

  // Throws unless the kernel is still loaded, and on this device.
  void check_device(int device) const;

  // One launch runs at a time.
  void run() const;

 private:
  void check_limits() const;
  void copy_arguments(void* const* arguments);
  std::vector<std::shared_ptr<const Allocation>> check_pointers() const;

  hipFunction_t handle_;
  std::shared_ptr<const Function> function_;
  Dim3 blocks_, threads_;
  size_t lds_bytes_;
  std::unique_ptr<std::max_align_t[]> storage_;
  std::vector<void*> arguments_;
};

}  // namespace emulator
