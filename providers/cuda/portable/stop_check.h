// Asks the host, now and then, whether a long run should stop. Asking may cost it a lock, such as Python's.
#pragma once

#include <chrono>
#include <cstdint>

#include "error.h"

namespace rocm_ep {

class StopCheck {
 public:
  StopCheck() = default;
  explicit StopCheck(int32_t (*should_stop)()) : should_stop_(should_stop) {
    if (should_stop) last_asked_ = Clock::now();
  }

  void throw_if_stopped() {
    if (!should_stop_ || Clock::now() - last_asked_ < kInterval) return;
    if (should_stop_()) fail(ROCM_EP_FAILED, "The run was stopped, because RunOptions.terminate is set.");
    last_asked_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{20};

  int32_t (*should_stop_)() = nullptr;
  Clock::time_point last_asked_;
};

}  // namespace rocm_ep
