// Times each launch of a run on the device's own clock, for a host that is profiling.
#pragma once

#include <rocm_ep_provider.h>

#include <string>
#include <vector>

#include "binding.h"
#include "loaded_plan.h"

namespace rocm_ep {

class Timeline {
 public:
  explicit Timeline(const LoadedPlan& loaded) : loaded_(loaded), driver_(loaded.device.driver) {}

  // Begins a run. Nothing is timed unless it has a report_launch.
  void start(const RocmEpRun& run);
  bool is_on() const { return report_ != nullptr; }

  void before_launch(const Binding& binding, const Launch& launch, CUstream stream);
  void after_launch(CUstream stream);
  // Once the run's work is done.
  void report() const;

 private:
  struct Span {
    Owned<CUevent> start, end;
    const char* kernel;
    std::string label;
  };

  Owned<CUevent> create_event() const;
  double microseconds(const Owned<CUevent>& from, const Owned<CUevent>& to) const;

  const LoadedPlan& loaded_;
  const Driver& driver_;
  RocmEpReportLaunch report_ = nullptr;
  std::vector<Span> spans_;  // kept from run to run, since events are slow to create
  size_t used_ = 0;
  bool timing_ = false;  // the launch in progress
};

}  // namespace rocm_ep
