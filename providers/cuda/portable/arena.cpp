#include "arena.h"

#include <algorithm>

#include "error.h"

namespace rocm_ep {
namespace {

constexpr size_t kMaxBytes = size_t{1} << 50;  // far beyond any device, and no sum of two sizes overflows
constexpr size_t kMaxPackedOutput = 256 << 10;
constexpr size_t kMaxRoom = 64 << 20;
constexpr size_t kArenaGrowth = 7;  // for new shapes: moving takes milliseconds, so it should be rare

size_t block_size(std::int64_t bytes, size_t in_use) {
  if (bytes < 0) fail(ROCM_EP_INVALID_INPUT, "The inputs give a tensor a negative size. Check their shapes.");
  if (static_cast<size_t>(bytes) + in_use > kMaxBytes) {
    fail(ROCM_EP_OUT_OF_MEMORY, "The inputs need a tensor of ", bytes, " bytes, which no device has. Check them.");
  }
  return align(std::max<size_t>(bytes, 1));  // an empty block has an address of its own too
}

}  // namespace

void OffsetAllocator::reset(size_t reserved) {
  gaps_.clear();
  top_ = reserved;
}

size_t OffsetAllocator::allocate(size_t bytes) {
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->bytes >= bytes && (best == gaps_.end() || gap->bytes < best->bytes)) best = gap;
  }
  if (best != gaps_.end()) {
    const size_t offset = best->offset;
    *best = {offset + bytes, best->bytes - bytes};
    if (best->bytes == 0) gaps_.erase(best);
    return offset;
  }
  size_t offset = top_;
  if (!gaps_.empty() && gaps_.back().offset + gaps_.back().bytes == top_) {
    offset = gaps_.back().offset;
    gaps_.pop_back();
  }
  top_ = offset + bytes;
  return offset;
}

void OffsetAllocator::free(size_t offset, size_t bytes) {
  auto after = std::ranges::upper_bound(gaps_, offset, {}, &Gap::offset);
  if (after != gaps_.end() && offset + bytes == after->offset) {
    bytes += after->bytes;
    after = gaps_.erase(after);
  }
  if (after != gaps_.begin() && after[-1].offset + after[-1].bytes == offset) {
    after[-1].bytes += bytes;
  } else {
    gaps_.insert(after, {offset, bytes});
  }
}

void Arena::begin(Pass pass, size_t reserved) {
  pass_ = pass;
  offsets_.reset(reserved);
  packed_bytes_ = 0;
  blocks_.clear();
  for (Chunk& chunk : chunks_) chunk.in_use = false;
}

CUdeviceptr Arena::allocate(std::int64_t requested) {
  const size_t bytes = block_size(requested, needed());
  const size_t offset = offsets_.allocate(bytes);
  const bool overflows = pass_ == Pass::kLive && offset + bytes > capacity_;
  return blocks_.emplace_back(Block{overflows ? take_chunk(bytes) : base() + offset, offset, bytes}).address;
}

CUdeviceptr Arena::allocate_output(std::int64_t requested) {
  const size_t bytes = block_size(requested, needed());
  if (pass_ == Pass::kLive || bytes > kMaxPackedOutput) return allocate(requested);
  packed_bytes_ += bytes;
  return base() + capacity_ - packed_bytes_;
}

void Arena::free(CUdeviceptr address) {
  const auto block = std::ranges::find(blocks_.rbegin(), blocks_.rend(), address, &Block::address);
  if (block == blocks_.rend()) refuse_plan("it frees memory that it has not allocated");
  offsets_.free(block->offset, block->bytes);
  blocks_.erase(std::next(block).base());
  for (Chunk& chunk : chunks_) chunk.in_use &= chunk.memory.get() != address;
}

void Arena::grow(size_t bytes) {
  const bool first = capacity_ == 0;
  memory_ = {};
  capacity_ = 0;
  // Many models only ever see one shape, so room to grow is left only once the arena has had to.
  Chunk grown = first ? Chunk{device_.allocate(bytes), bytes, true} : allocate_with_room(bytes, pass_ == Pass::kDry ? kArenaGrowth : 0);
  memory_ = std::move(grown.memory);
  capacity_ = grown.bytes;
}

size_t Arena::held_bytes() const {
  size_t bytes = capacity_;
  for (const Chunk& chunk : chunks_) bytes += chunk.bytes;
  return bytes;
}

CUdeviceptr Arena::take_chunk(size_t bytes) {
  Chunk* best = nullptr;
  for (Chunk& chunk : chunks_) {
    if (!chunk.in_use && chunk.bytes >= bytes && (!best || chunk.bytes < best->bytes)) best = &chunk;
  }
  if (!best) best = &chunks_.emplace_back(allocate_with_room(bytes, 0));
  best->in_use = true;
  return best->memory.get();
}

Arena::Chunk Arena::allocate_with_room(size_t bytes, size_t factor) {
  if (device_.memory.grows_exactly) return {device_.allocate(bytes), bytes, true};
  const size_t generous = align(bytes + std::min(std::max(bytes / 2, bytes * factor), std::max(kMaxRoom, bytes / 16)));
  try {
    return {device_.allocate(generous), generous, true};
  } catch (const Error& error) {
    if (error.status != ROCM_EP_OUT_OF_MEMORY) throw;
    return {device_.allocate(bytes), bytes, true};
  }
}

}  // namespace rocm_ep
