#include "pool.h"

#include <algorithm>

#include "gpu.h"

namespace rocm_ep {

void* Pool::lend(size_t bytes) {
  bytes = align(std::clamp<size_t>(bytes, 1, INT64_MAX));
  void* address = nullptr;
  std::unique_lock lock(mutex_);
  if (const auto found = spare_.lower_bound(bytes); found != spare_.end() && found->first - bytes <= bytes / 2) {
    bytes = found->first;
    address = found->second;
    spare_.erase(found);
    spare_bytes_ -= bytes;
  } else {
    lock.unlock();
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
  spare_.emplace_hint(spare_.lower_bound(bytes), bytes, address);
  spare_bytes_ += bytes;
  return true;
}

void Pool::free_spares() {
  const std::lock_guard lock(mutex_);
  trim(0);
}

void Pool::trim(size_t bytes) {
  while (spare_bytes_ > bytes) {
    const auto largest = spare_.extract(std::prev(spare_.end()));
    spare_bytes_ -= largest.key();
    free_(largest.mapped());
  }
}

}  // namespace rocm_ep
