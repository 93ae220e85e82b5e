// Streams as ONNX Runtime sees them. Our runs and copies are done on return, so only the caller's work can be pending.
#pragma once

#include "backend.h"

namespace rocm_ep {

class Stream : public OrtSyncStreamImpl {
 public:
  // Stands for the caller's stream, or with null for whichever the provider chooses.
  Stream(const Provider& provider, RocmEpStream* handle);
  // A new one.
  explicit Stream(const Provider& provider);
  Stream(const Stream&) = delete;
  ~Stream();

  void wait() const;

 private:
  const Provider& provider_;
  RocmEpStream* handle_;
  bool is_owned_ = false;
};

}  // namespace rocm_ep
