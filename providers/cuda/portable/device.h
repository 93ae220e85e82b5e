// A GPU as one provider uses it: its weights and arenas come from where its options say, within their limit.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "gpu.h"
#include "options.h"

namespace rocm_ep {

// It outlives what it allocates.
class Device : public Gpu {
 public:
  Device(const Gpu& gpu, const MemoryOptions& memory, const DnnOptions& dnn) : Gpu(gpu), memory(memory), dnn(dnn) {}

  Owned<CUdeviceptr> allocate(size_t bytes);

  const MemoryOptions memory;
  const DnnOptions dnn;
  std::atomic<bool> has_given_up_dnn = false;  // plans no longer try the DNN library

 private:
  CUdeviceptr allocate_externally(size_t bytes) const;
  void free(CUdeviceptr address) const;

  std::atomic<size_t> held_bytes_ = 0;
};

}  // namespace rocm_ep
