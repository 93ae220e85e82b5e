#include "copier.h"

#include <cstring>

namespace rocm_ep {

void Copier::copy(void* to, const RocmEpLocation& to_location, const void* from, const RocmEpLocation& from_location,
                  size_t bytes) {
  if (is_on_host(to_location) && is_on_host(from_location)) {
    std::memmove(to, from, bytes);
    return;
  }
  std::unique_ptr<Queue> queue = take_queue();
  const bool is_ours = !bypasses(device_, to_location, from_location);
  if (is_ours && to_location.memory == ROCM_EP_MEMORY_HOST) {
    queue->read(device_address(from), to, bytes);
  } else if (is_ours && from_location.memory == ROCM_EP_MEMORY_HOST) {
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
