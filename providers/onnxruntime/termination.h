// Lets a loop on the GPU see RunOptions.terminate. ONNX Runtime itself looks at it only between nodes.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "ort.h"

namespace rocm_ep {

// The runs of one session that are under way.
class Termination {
 public:
  // False if this ONNX Runtime keeps the flag where it cannot be found.
  static bool is_supported();

  void start_run(const OrtRunOptions* options);
  void end_run(const OrtRunOptions* options);

  // Makes `should_stop` answer for this session, on this thread.
  void enter() { current_ = this; }
  static int32_t should_stop();

 private:
  struct Run {
    const OrtRunOptions* options;
    std::thread::id thread;
    bool operator==(const Run&) const = default;
  };

  static inline thread_local Termination* current_ = nullptr;
  std::mutex mutex_;
  std::vector<Run> runs_;
};

}  // namespace rocm_ep
