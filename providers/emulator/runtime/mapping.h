// A range of address space, of which only the parts that are opened can be touched.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

#include "error.h"

namespace emulator {

constexpr size_t kGuardBytes = 1 << 20;

constexpr size_t round_up(size_t value, size_t multiple) { return (value + multiple - 1) / multiple * multiple; }

inline size_t page_size() { return sysconf(_SC_PAGESIZE); }

class Mapping {
 public:
  explicit Mapping(size_t bytes) : bytes_(bytes) {
    void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) fail(hipErrorOutOfMemory, "the host could not map ", bytes, " bytes");
    start_ = static_cast<char*>(start);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(start_, bytes_); }

  char* start() const { return start_; }

  bool contains(const void* address) const {
    return static_cast<size_t>(static_cast<const char*>(address) - start_) < bytes_;
  }

  // `offset` is a whole number of pages.
  char* open(size_t offset, size_t bytes, int protection = PROT_READ | PROT_WRITE) const {
    if (mprotect(start_ + offset, bytes, protection) != 0) {
      fail(hipErrorOutOfMemory, "the host could not provide ", bytes, " bytes");
    }
    return start_ + offset;
  }

 private:
  char* start_;
  size_t bytes_;
};

}  // namespace emulator
