#include "timeline.h"

namespace rocm_ep {
namespace {

constexpr size_t kMaxTimedLaunches = 100'000;  // a loop can launch without end, and the driver's events are finite

}  // namespace

void Timeline::start(const RocmEpRun& run) {
  report_ = run.report_launch;
  used_ = 0;
  if (!report_) spans_.clear();
}

void Timeline::before_launch(const Binding& binding, const Launch& launch, CUstream stream) {
  timing_ = used_ < kMaxTimedLaunches;
  if (!timing_) return;
  if (used_ == spans_.size()) spans_.push_back({create_event(), create_event(), nullptr, {}});
  Span& span = spans_[used_];
  span.kernel =
      launch.kernel == kLibraryConvolution ? "library_convolution" : loaded_.plan.kernels[launch.kernel].symbol.c_str();
  span.label = launch.label == kNoLabel ? "" : binding.program->messages[launch.label].c_str();
  if (const size_t gap = span.label.find("{}"); launch.label_value && gap != std::string::npos) {
    span.label.replace(gap, 2, std::to_string(*launch.label_value));
  }
  ROCM_EP_CALL(driver_, cuEventRecord, span.start.get(), stream);
}

void Timeline::after_launch(CUstream stream) {
  if (timing_) ROCM_EP_CALL(driver_, cuEventRecord, spans_[used_++].end.get(), stream);
}

void Timeline::report() const {
  for (size_t i = 0; i < used_; ++i) {
    const Span& span = spans_[i];
    const double start = microseconds(spans_[0].start, span.start);
    report_(span.kernel, span.label.c_str(), start, microseconds(span.start, span.end));
  }
}

Owned<CUevent> Timeline::create_event() const {
  CUevent created = nullptr;
  ROCM_EP_CALL(driver_, cuEventCreate, &created, 0);
  return {created, driver_.cuEventDestroy_v2};
}

double Timeline::microseconds(const Owned<CUevent>& from, const Owned<CUevent>& to) const {
  float milliseconds = 0;
  ROCM_EP_CALL(driver_, cuEventElapsedTime_v2, &milliseconds, from.get(), to.get());
  return milliseconds * 1e3;
}

}  // namespace rocm_ep
