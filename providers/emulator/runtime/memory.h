// Device and pinned memory, and the table that says which of them an address is.
#pragma once

#include <memory>
#include <string>

#include "hip_types.h"
#include "mapping.h"

namespace emulator {

struct Allocation {
  // Poisoned, on the current device, and as near as alignment allows to the guard pages that follow it.
  Allocation(size_t bytes, hipMemoryType type, std::shared_ptr<const Allocation> cached_from);

  const Mapping mapping;
  char* start;
  const size_t bytes;
  const hipMemoryType type;
  const int device;
  const std::shared_ptr<const Allocation> cached_from;  // see cache.h

  // Alignment leaves gaps between the memory and its guard pages. Throws if a kernel wrote there.
  void check_padding() const;
};

void* allocate(size_t bytes, hipMemoryType type, std::shared_ptr<const Allocation> cached_from = nullptr);
void release(const Allocation& allocation);

// The allocation that holds `address` or ends at it; null for ordinary host memory.
std::shared_ptr<const Allocation> find_allocation(const void* address);

// What kernels see of non-coherent host memory; null for any other.
std::shared_ptr<const Allocation> find_cached_view(const Allocation& host);

// Where `address` lies relative to the nearest allocation, for a message.
std::string describe_address(const void* address);

size_t allocated_bytes(int device);

}  // namespace emulator
