// HIP's streams and events.
#include <chrono>
#include <optional>

#include "cache.h"
#include "counts.h"
#include "handles.h"
#include "machine.h"
#include "stream.h"

namespace emulator {
namespace {

using Clock = std::chrono::steady_clock;

struct Recording {
  Milestone milestone;
  std::shared_ptr<Clock::time_point> time;
};

class Event {
 public:
  explicit Event(unsigned flags)
      : device(current_device()), timed(!(flags & hipEventDisableTiming)), fences(flags & hipEventReleaseToSystem) {}

  void record(Stream& stream) {
    const auto time = std::make_shared<Clock::time_point>();
    const std::lock_guard lock(mutex_);
    const auto reach = [time, device = device, fences = fences] {
      if (fences) fence_system(device);
      *time = Clock::now();
    };
    latest_ = {stream.enqueue(reach), time};
    ++counts[kEventsRecorded];
  }

  std::optional<Recording> latest() {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

  const int device;
  const bool timed;
  const bool fences;  // HIP's events all do today, and only these are documented to

 private:
  std::mutex mutex_;
  std::optional<Recording> latest_;
};

Handles<hipEvent_t, Event>& events() {
  static auto& instance = *new Handles<hipEvent_t, Event>("event");
  return instance;
}

// "Not ready" is an answer, and does not count as the thread's last error.
template <class Question>
hipError_t query(Question is_done) {
  bool done = false;
  const hipError_t status = api([&] { done = is_done(); });
  return status == hipSuccess && !done ? hipErrorNotReady : status;
}

}  // namespace

HIP_API hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return api([&] {
    if (flags > hipStreamNonBlocking) fail(hipErrorInvalidValue, "unknown stream flags ", flags);
    hipStream_t& result = required(stream);
    result = create_stream(flags != hipStreamNonBlocking);
  });
}

HIP_API hipError_t hipStreamCreate(hipStream_t* stream) { return hipStreamCreateWithFlags(stream, 0); }

HIP_API hipError_t hipStreamDestroy(hipStream_t stream) {
  return api([&] { destroy_stream(stream); });
}

HIP_API hipError_t hipStreamSynchronize(hipStream_t stream) {
  return api([&] {
    const auto found = find_stream(stream);
    found->enqueue([device = found->device()] { fence_system(device); }).wait();
  });
}

HIP_API hipError_t hipStreamQuery(hipStream_t stream) {
  return query([&] { return find_stream(stream)->end().poll(); });
}

HIP_API hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  return api([&] {
    if (flags != 0) fail(hipErrorInvalidValue, "the flags must be 0");
    const auto waiter = find_stream(stream);
    if (const auto recording = events().get(event)->latest()) waiter->enqueue(nullptr, {recording->milestone});
  });
}

HIP_API hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return api([&] {
    hipEvent_t& result = required(event);
    result = events().add(std::make_shared<Event>(flags));
  });
}

HIP_API hipError_t hipEventCreate(hipEvent_t* event) { return hipEventCreateWithFlags(event, 0); }

HIP_API hipError_t hipEventDestroy(hipEvent_t event) {
  return api([&] { events().remove(event); });
}

HIP_API hipError_t hipEventRecord(hipEvent_t handle, hipStream_t stream_handle) {
  return api([&] {
    const auto event = events().get(handle);
    const auto stream = find_stream(stream_handle);
    if (event->device != stream->device()) {
      fail(hipErrorInvalidHandle, "the event is on device ", event->device, ", and the stream on ", stream->device());
    }
    event->record(*stream);
  });
}

HIP_API hipError_t hipEventSynchronize(hipEvent_t event) {
  return api([&] {
    if (const auto recording = events().get(event)->latest()) recording->milestone.wait();
  });
}

HIP_API hipError_t hipEventQuery(hipEvent_t event) {
  return query([&] {
    const auto recording = events().get(event)->latest();
    return !recording || recording->milestone.poll();
  });
}

HIP_API hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  const auto timed_recording = [](hipEvent_t handle) {
    const auto event = events().get(handle);
    const auto recording = event->latest();
    if (!event->timed || !recording) fail(hipErrorInvalidHandle, "the event is not timed, or was never recorded");
    return *recording;
  };
  return query([&] {
    const Recording first = timed_recording(start), last = timed_recording(stop);
    if (!last.milestone.poll() || !first.milestone.poll()) return false;
    required(milliseconds) = std::chrono::duration<float, std::milli>(*last.time - *first.time).count();
    return true;
  });
}

}  // namespace emulator
