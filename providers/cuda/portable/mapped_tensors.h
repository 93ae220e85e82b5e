// Host memory in which kernels read a run's inputs and write its outputs, where that costs less than copying them.
#pragma once

#include <optional>

#include "gpu.h"

namespace rocm_ep {

// The GPU caches it, so the two sides take turns: the host writes before Queue::publish, and reads after Queue::wait.
class MappedTensors {
 public:
  MappedTensors(const Gpu& gpu, const MappingLimits& limits) : limits(limits), gpu_(gpu) {}

  // Forgets every output. The first `input_bytes` are the caller's.
  void begin(size_t input_bytes);
  // Nothing for an output that is over the limit, or that would fit only after grow().
  std::optional<CUdeviceptr> allocate_output(size_t bytes);

  // The capacity with which this pass would have fitted.
  size_t needed() const { return input_bytes_ + output_bytes_; }
  // Moves the memory, and loses its contents.
  void grow(size_t bytes);

  CUdeviceptr base() const { return base_; }
  size_t capacity() const { return capacity_; }
  bool contains(CUdeviceptr address) const { return address - base_ < capacity_; }
  char* on_host(CUdeviceptr address) const { return static_cast<char*>(memory_.get()) + (address - base_); }

  const MappingLimits limits;

 private:
  const Gpu& gpu_;
  Owned<void*> memory_;
  CUdeviceptr base_ = 0;
  size_t capacity_ = 0;
  size_t input_bytes_ = 0, output_bytes_ = 0;
};

}  // namespace rocm_ep
