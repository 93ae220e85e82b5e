#include "cache.h"

#include <cstring>
#include <mutex>
#include <set>

namespace emulator {
namespace {

struct Cache {
  std::mutex mutex;
  std::set<std::shared_ptr<const Allocation>> views;
};

Cache& cache() {
  static Cache& instance = *new Cache;
  return instance;
}

}  // namespace

void fill_cache(const std::shared_ptr<const Allocation>& allocation) {
  if (!allocation || !allocation->cached_from) return;
  const std::lock_guard lock(cache().mutex);
  if (cache().views.insert(allocation).second) {
    std::memcpy(allocation->start, allocation->cached_from->start, allocation->bytes);
  }
}

void fence_system(int device) {
  const std::lock_guard lock(cache().mutex);
  std::erase_if(cache().views, [device](const auto& view) {
    if (view->device == device) std::memcpy(view->cached_from->start, view->start, view->bytes);
    return view->device == device;
  });
}

}  // namespace emulator
