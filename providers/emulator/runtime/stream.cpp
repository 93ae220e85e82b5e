#include "stream.h"

#include <utility>

#include "cache.h"
#include "handles.h"
#include "machine.h"

namespace emulator {
namespace {

struct Streams {
  Streams() {
    for (int device = 0; device < kDeviceCount; ++device) null[device] = std::make_shared<Stream>(device, true);
  }

  Handles<hipStream_t, Stream> created{"stream"};
  std::shared_ptr<Stream> null[kDeviceCount];
  std::recursive_mutex execution;  // one task runs at a time, on all the workers
};

Streams& streams() {
  static Streams& instance = *new Streams;
  return instance;
}

std::vector<std::shared_ptr<Stream>> streams_of(int device) {
  auto result = streams().created.all();
  std::erase_if(result, [&](const auto& stream) { return stream->device() != device; });
  result.push_back(streams().null[device]);
  return result;
}

}  // namespace

void Milestone::wait() const {
  stream->advance(count);
  stream->report_faults();
}

bool Milestone::poll() const {
  {
    const std::lock_guard lock(stream->mutex_);
    if (stream->completed_ < count && stream->polled_ <= stream->completed_) {
      stream->polled_ = count;
      return false;
    }
  }
  wait();
  return true;
}

Milestone Stream::enqueue(std::function<void()> work, std::vector<Milestone> after) {
  const std::shared_ptr<Stream>& null = streams().null[device_];
  if (this == null.get()) {
    for (const auto& other : streams_of(device_)) {
      if (other->blocking_ && other != null) after.push_back(other->end());
    }
  } else if (blocking_) {
    after.push_back(null->end());
  }
  const std::lock_guard lock(mutex_);
  tasks_.push_back({std::move(work), std::move(after), std::this_thread::get_id()});
  return {shared_from_this(), ++submitted_};
}

Milestone Stream::end() {
  const std::lock_guard lock(mutex_);
  return {shared_from_this(), submitted_};
}

// A task depends only on tasks that were submitted before it, so the recursion ends.
void Stream::advance(uint64_t count) {
  const auto reached = [&] {
    const std::lock_guard lock(mutex_);
    return completed_ >= count;
  };
  while (!reached()) {
    const std::lock_guard running(streams().execution);
    std::unique_lock lock(mutex_);
    if (completed_ >= count) return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();

    for (const Milestone& milestone : task.after) milestone.stream->advance(milestone.count);
    try {
      if (task.work) task.work();
      lock.lock();
    } catch (const Error& error) {
      lock.lock();
      faults_.emplace(task.submitter, error);
    }
    ++completed_;
  }
}

// Every waiter is told until the thread that submitted the work has been. After that the stream is usable again.
void Stream::report_faults() {
  const std::lock_guard lock(mutex_);
  if (const auto own = faults_.extract(std::this_thread::get_id())) throw own.mapped();
  if (!faults_.empty()) throw faults_.begin()->second;
}

hipStream_t create_stream(bool blocking) {
  return streams().created.add(std::make_shared<Stream>(current_device(), blocking));
}

void destroy_stream(hipStream_t handle) { streams().created.remove(handle)->end().wait(); }

std::shared_ptr<Stream> find_stream(hipStream_t handle) {
  return handle ? streams().created.get(handle) : streams().null[current_device()];
}

void finish_device(int device) {
  for (const auto& stream : streams_of(device)) stream->advance(stream->end().count);
}

void synchronise_device(int device) {
  finish_device(device);
  {
    const std::lock_guard running(streams().execution);
    fence_system(device);
  }
  for (const auto& stream : streams_of(device)) Milestone{stream, 0}.wait();
}

}  // namespace emulator
