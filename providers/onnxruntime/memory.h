// Device memory for ONNX Runtime's tensors, and the copies between them.
#pragma once

#include "backend.h"

namespace rocm_ep {

class Allocator : public OrtAllocator {
 public:
  // `session` is the provider of the session that it belongs to, or null for the shared one. Tensors may outlive that,
  // so it is used only during a run.
  Allocator(Backend& backend, const OrtMemoryInfo* info, const Provider* session);

 private:
  void* allocate(size_t bytes);

  Backend& backend_;
  const OrtMemoryInfo* const info_;
  const int device_id_;
  const Provider* const session_;
};

// ONNX Runtime uploads each host input on its own, and then waits, which is a tenth of a small model's run. So this
// thread's next `count` small allocations get pinned memory. The provider sees that, and uploads them all at once.
void stage_small_inputs(size_t count);

class Transfer : public OrtDataTransferImpl {
 public:
  explicit Transfer(Backend& backend);

 private:
  bool is_ours(const OrtMemoryDevice* device) const;
  void copy(const OrtValue* from, OrtValue* to, OrtSyncStream* stream) const;

  Backend& backend_;
};

}  // namespace rocm_ep
