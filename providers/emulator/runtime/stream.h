// Streams are lazy: work stays queued until something waits for it, so a missing wait reads stale data every time.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "error.h"

namespace emulator {

class Stream;

// The point at which a stream has done its first `count` tasks.
struct Milestone {
  std::shared_ptr<Stream> stream;
  uint64_t count;

  // Does the work, and throws if some of it failed.
  void wait() const;

  // The first call says no while there is work to do. The next does it, so that a polling loop ends.
  bool poll() const;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  Stream(int device, bool blocking) : device_(device), blocking_(blocking) {}

  int device() const { return device_; }
  Milestone enqueue(std::function<void()> work, std::vector<Milestone> after = {});
  Milestone end();

 private:
  friend Milestone;
  friend void finish_device(int device);

  struct Task {
    std::function<void()> work;
    std::vector<Milestone> after;
    std::thread::id submitter;
  };

  void advance(uint64_t count);
  void report_faults();

  const int device_;
  const bool blocking_;  // ordered with the device's null stream
  std::mutex mutex_;
  std::deque<Task> tasks_;
  uint64_t submitted_ = 0, completed_ = 0, polled_ = 0;
  std::map<std::thread::id, Error> faults_;  // the first of each submitter
};

hipStream_t create_stream(bool blocking);
void destroy_stream(hipStream_t handle);

// The null handle means the current device's null stream.
std::shared_ptr<Stream> find_stream(hipStream_t handle);

// Does all the device's work. Faults stay with their streams.
void finish_device(int device);

// The same, and throws a fault if there is one.
void synchronise_device(int device);

}  // namespace emulator
