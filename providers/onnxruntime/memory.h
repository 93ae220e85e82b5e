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

// ONNX Runtime copies each host tensor on its own, and then waits, which is a tenth of a small model's run. So the
// small tensors that it allocates only for those copies get pinned memory. Its copies are then the host's, and the
// provider's are part of the run, with one wait for all.
struct Staging {
  bool is_in_run = false;
  size_t inputs_left = 0;  // how many of the next allocations are for inputs
  size_t uploads = 0;      // how many of those have been made
  bool is_for_outputs = false;
};

inline thread_local Staging staging;

class Transfer : public OrtDataTransferImpl {
 public:
  explicit Transfer(Backend& backend);

 private:
  bool is_ours(const OrtMemoryDevice* device) const;
  void copy(const OrtValue* from, OrtValue* to, OrtSyncStream* stream) const;

  Backend& backend_;
};

}  // namespace rocm_ep
