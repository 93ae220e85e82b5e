// The host's own copies, outside any run.
#pragma once

#include <memory>

#include "location.h"
#include "queue.h"

namespace rocm_ep {

class Copier {
 public:
  explicit Copier(Device& device) : device_(device) {}

  // Pageable memory goes through pinned memory in pieces, as a run's does. With no stream, it returns once it is done.
  void copy(void* to, const RocmEpLocation& to_location, const void* from, const RocmEpLocation& from_location,
            size_t bytes, RocmEpStream* stream);
  // Needs a DeviceScope, which the destructor may not have.
  void release_queues() { idle_.clear(); }

 private:
  std::unique_ptr<Queue> take_queue();

  Device& device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Queue>> idle_;
};

}  // namespace rocm_ep
