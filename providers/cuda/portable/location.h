// Where a buffer lives. The runtime is asked, because callers often say "cuda" or "cpu" without knowing.
#pragma once

#include <rocm_ep_provider.h>

#include <optional>

#include "gpu.h"

namespace rocm_ep {

// Nothing unless the range starts and ends in one kind of memory: a kernel that strays from it can end the process.
// Memory that the runtime does not know is the host's, if the caller says so or if it proves to be readable.
std::optional<RocmEpLocation> locate(const Driver& driver, const void* address, size_t bytes, RocmEpMemory declared);

inline bool kernels_can_use(const RocmEpLocation& location, const Gpu& gpu) {
  return location.memory == ROCM_EP_MEMORY_MANAGED ||
         (location.memory == ROCM_EP_MEMORY_DEVICE && location.device_id == gpu.ordinal);
}

inline bool is_on_host(const RocmEpLocation& location) {
  return location.memory == ROCM_EP_MEMORY_HOST || location.memory == ROCM_EP_MEMORY_PINNED;
}

// Whether a copy is between the host and a GPU other than this one.
bool bypasses(const Gpu& gpu, const RocmEpLocation& to, const RocmEpLocation& from);

// Queues a copy on a stream of `gpu`. Between two GPUs it goes directly.
void queue_copy(const Gpu& gpu, void* to, const RocmEpLocation& to_location, const void* from,
                const RocmEpLocation& from_location, size_t bytes, CUstream stream);

}  // namespace rocm_ep
