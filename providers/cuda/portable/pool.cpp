#include "pool.h"

#include <algorithm>
#include <bit>

#include "gpu.h"

namespace rocm_ep {
namespace {

constexpr size_t kSizesPerDoubling = 8;

// A key-value cache grows a little with each token, and must still fit the blocks that it gave back.
size_t with_room(size_t bytes) {
  const size_t step = std::bit_floor(bytes) / kSizesPerDoubling;
  return align((bytes + step - 1) / step * step);
}

}  // namespace

void* Pool::lend(size_t bytes) {
  bytes = align(std::clamp<size_t>(bytes, 1, INT64_MAX));
  void* address = nullptr;
  std::unique_lock lock(mutex_);
  if (const auto found = by_size_.lower_bound(bytes); found != by_size_.end() && found->first - bytes <= bytes / 2) {
    bytes = found->first;
    address = remove(found);
  } else {
    lock.unlock();
    if (bytes <= max_spare_bytes_) bytes = with_room(bytes);
    address = allocate_(bytes);
    lock.lock();
  }
  lent_.emplace(address, bytes);
  return address;
}

bool Pool::take_back(void* address) {
  const std::lock_guard lock(mutex_);
  const auto loan = lent_.extract(address);
  if (!loan) return false;
  const size_t bytes = loan.mapped();
  if (bytes > max_spare_bytes_) {
    free_(address);
    return true;
  }
  trim(max_spare_bytes_ - bytes);
  // First among its equals, so that a repeated run gets the same addresses, and with them its cached launches.
  by_size_.emplace_hint(by_size_.lower_bound(bytes), bytes, spares_.insert(spares_.end(), {address, bytes}));
  spare_bytes_ += bytes;
  return true;
}

bool Pool::has_lent(const void* address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto next = lent_.upper_bound(address);
  if (next == lent_.begin()) return false;
  const auto [start, length] = *std::prev(next);
  const size_t offset = device_address(address) - device_address(start);
  return offset < length && bytes <= length - offset;
}

void Pool::free_spares() {
  const std::lock_guard lock(mutex_);
  trim(0);
}

void Pool::trim(size_t bytes) {
  while (spare_bytes_ > bytes) {
    // The oldest of all is the last among its equals.
    free_(remove(std::prev(by_size_.upper_bound(spares_.front().bytes))));
  }
}

void* Pool::remove(BySize::iterator entry) {
  void* const address = entry->second->address;
  spare_bytes_ -= entry->first;
  spares_.erase(entry->second);
  by_size_.erase(entry);
  return address;
}

}  // namespace rocm_ep
