// The one block of device memory that holds a run's inputs, intermediate values and outputs.
#pragma once

#include <vector>

#include "device.h"

namespace rocm_ep {

// Hands out offsets from 0 upwards, taking the smallest gap that fits.
class OffsetAllocator {
 public:
  void reset(size_t reserved);
  size_t allocate(size_t bytes);
  void free(size_t offset, size_t bytes);
  size_t peak() const { return top_; }

 private:
  struct Gap {
    size_t offset, bytes;
  };
  std::vector<Gap> gaps_;  // by offset; no two touch
  size_t top_ = 0;
};

class Arena {
 public:
  // A dry pass launches nothing, so it may be given addresses past the end, and then be repeated in a larger arena.
  // A live pass gets separate chunks for what does not fit.
  enum class Pass { kDry, kLive };

  explicit Arena(Device& device) : device_(device) {}

  // Forgets every allocation. The first `reserved` bytes are the caller's.
  void begin(Pass pass, size_t reserved);
  CUdeviceptr allocate(std::int64_t bytes);
  // Small outputs are packed together, so that one copy fetches them all.
  CUdeviceptr allocate_output(std::int64_t bytes);
  void free(CUdeviceptr address);

  // The capacity with which this pass would have fitted.
  size_t needed() const { return offsets_.peak() + packed_bytes_; }
  // Moves the arena, and loses its contents.
  void grow(size_t bytes);
  void release_chunks() { chunks_.clear(); }

  CUdeviceptr base() const { return memory_.get(); }
  size_t capacity() const { return capacity_; }
  bool contains(CUdeviceptr address) const { return address - base() < capacity_; }
  size_t held_bytes() const;

 private:
  struct Block {
    CUdeviceptr address;
    size_t offset, bytes;
  };
  struct Chunk {
    Owned<CUdeviceptr> memory;
    size_t bytes;
    bool in_use;
  };

  CUdeviceptr take_chunk(size_t bytes);
  Chunk allocate_with_room(size_t bytes, size_t factor);

  Device& device_;
  Owned<CUdeviceptr> memory_;
  size_t capacity_ = 0;
  Pass pass_ = Pass::kDry;
  OffsetAllocator offsets_;
  size_t packed_bytes_ = 0;  // from the end downwards
  std::vector<Block> blocks_;
  std::vector<Chunk> chunks_;
};

}  // namespace rocm_ep
