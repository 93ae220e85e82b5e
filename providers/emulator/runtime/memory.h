// Device, pinned and managed memory, and the table that says which of them an address is.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "hip_types.h"
#include "mapping.h"

namespace emulator {

struct Allocation {
  char* start;
  size_t bytes;
  hipMemoryType type;
  int device;
  unsigned flags;
  std::optional<Mapping> mapping;  // none for memory that the caller owns and registered

  // Alignment leaves a gap before the guard pages. Throws if a kernel wrote there.
  void check_padding() const;
};

void* allocate(size_t bytes, hipMemoryType type, unsigned flags);
void register_host_memory(void* start, size_t bytes, unsigned flags);
void release(const Allocation& allocation);

// The allocation that holds `address` or ends at it; null for ordinary host memory.
std::shared_ptr<const Allocation> find_allocation(const void* address);

// Where `address` lies relative to the nearest allocation, for a message.
std::string describe_address(const void* address);

size_t allocated_bytes(int device);

}  // namespace emulator
