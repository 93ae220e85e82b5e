// All that one run needs to itself. An executable keeps a pool of these, one for each run in flight.
#pragma once

#include "interpreter.h"
#include "launcher.h"
#include "rolling_graph.h"
#include "stop_check.h"

namespace rocm_ep {

// A program that reads nothing back is run dry, into a binding that is cached, and then launched.
// Any other is run live: its launches go out as it goes along.
class Runner {
 public:
  Runner(const LoadedPlan& loaded, bool use_graphs);

  void start(RocmEpRun& run);
  void finish(RocmEpRun& run);
  // After a failure, or in place of finish: waits until nothing in flight uses the runner's memory.
  void abandon() noexcept;

 private:
  void choose_variant();
  Interpreter::Stop bind(const Program& program, std::span<const std::int64_t> destinations);
  bool run_live(const Program& program);
  void bind_to_device_outputs(const RocmEpRun& run);
  void launch_cached();
  void start_download(const RocmEpRun& run);
  void copy_device_outputs(const RocmEpRun& run);
  void finish_download(const RocmEpRun& run);
  void reserve(size_t arena_bytes, size_t mapped_bytes);
  void check_fault() const;

  const Binding& binding() const { return cached_ ? cached_->binding : scratch_; }
  volatile std::int32_t& fault_word() const { return *static_cast<std::int32_t*>(fault_memory_.get()); }

  const LoadedPlan& loaded_;
  const Driver& driver_;
  const bool use_graphs_;
  Queue queue_;
  Arena arena_;
  MappedTensors mapped_;
  Inputs inputs_;
  Owned<void*> fault_memory_;  // mapped, so that no copy is needed to learn that nothing faulted
  Owned<CUdeviceptr> counters_;
  Interpreter interpreter_;
  Launcher launcher_;
  RollingGraph rolling_graph_;
  std::vector<TensorLocator> output_locators_;
  BindingCache cache_;
  Binding scratch_;
  size_t wanted_bytes_ = 0, wanted_mapped_bytes_ = 0;  // what the last live run would have fitted in
  std::vector<std::int64_t> last_destinations_;        // of the last new binding that had outputs on the device

  // Of the run in flight.
  std::vector<std::int64_t> key_;  // the inputs' part, then each output's requested address
  std::vector<std::int64_t> destinations_, live_destinations_;
  std::vector<std::int64_t> guessed_destinations_;  // those of the binding that `start` made, if it made one
  CachedBinding* cached_ = nullptr;  // null for a live run
  bool awaits_outputs_ = false;      // the launches wait until the host has placed the outputs on the device
  size_t launches_ = 0;
  StopCheck stop_check_;
  std::vector<Segment> downloads_;
};

}  // namespace rocm_ep
