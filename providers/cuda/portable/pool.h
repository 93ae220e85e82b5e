// Memory for the host's tensors. The driver takes up to milliseconds to allocate or free, so some is kept for reuse.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <mutex>

namespace rocm_ep {

class Pool {
 public:
  Pool(std::function<void*(size_t)> allocate, std::function<void(void*)> free, size_t max_spare_bytes)
      : allocate_(std::move(allocate)), free_(std::move(free)), max_spare_bytes_(max_spare_bytes) {}

  void* lend(size_t bytes);
  // False for an address that it did not lend.
  bool take_back(void* address);
  // Whether the range lies within one loan.
  bool has_lent(const void* address, size_t bytes);
  void free_spares();

 private:
  struct Spare {
    void* address;
    size_t bytes;
  };
  using BySize = std::multimap<size_t, std::list<Spare>::iterator>;

  void trim(size_t bytes);
  void* remove(BySize::iterator entry);

  const std::function<void*(size_t)> allocate_;
  const std::function<void(void*)> free_;
  const size_t max_spare_bytes_;
  std::mutex mutex_;
  std::map<const void*, size_t> lent_;
  std::list<Spare> spares_;  // the longest unused first
  BySize by_size_;
  size_t spare_bytes_ = 0;
};

}  // namespace rocm_ep
