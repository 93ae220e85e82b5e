#include "copier.h"

#include <cstring>

namespace rocm_ep {

void Copier::copy(void* to, const RocmEpLocation& to_location, const void* from, const RocmEpLocation& from_location,
                  size_t bytes, RocmEpStream* stream) {
  const bool is_within_host = is_on_host(to_location) && is_on_host(from_location);
  const bool is_pageable = to_location.memory == ROCM_EP_MEMORY_HOST || from_location.memory == ROCM_EP_MEMORY_HOST;
  const bool can_stage = is_pageable && !is_within_host && !bypasses(device_, to_location, from_location);
  if (stream && (!can_stage || platform::kCopiesPageableMemoryWell)) {
    return queue_copy(device_, to, to_location, from, from_location, bytes, native_stream(stream));
  }
  if (is_within_host) {
    std::memmove(to, from, bytes);
    return;
  }
  std::unique_ptr<Queue> queue = take_queue();
  queue->use_stream(reinterpret_cast<CUstream>(stream));
  if (can_stage && is_on_host(to_location)) {
    queue->read(device_address(from), to, bytes);
  } else if (can_stage) {
    std::vector<Segment> segments = {{device_address(to), bytes, static_cast<char*>(const_cast<void*>(from)), false}};
    queue->upload(segments);
    queue->wait();
  } else {
    queue_copy(device_, to, to_location, from, from_location, bytes, queue->stream());
    queue->wait();
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(queue));
}

std::unique_ptr<Queue> Copier::take_queue() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return std::make_unique<Queue>(device_);
  std::unique_ptr<Queue> queue = std::move(idle_.back());
  idle_.pop_back();
  return queue;
}

}  // namespace rocm_ep
