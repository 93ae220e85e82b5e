// The objects behind one kind of HIP handle.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "error.h"

namespace emulator {

// No value is used twice, so a stale handle, or one of another kind, is always refused.
inline uintptr_t next_handle_value() {
  static std::atomic<uintptr_t> next{0x1000};
  return next += 16;
}

template <class Handle, class Object>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(next_handle_value());
    const std::lock_guard lock(mutex_);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  std::shared_ptr<Object> get(Handle handle) {
    const std::lock_guard lock(mutex_);
    return find(handle)->second;
  }

  std::shared_ptr<Object> remove(Handle handle) {
    const std::lock_guard lock(mutex_);
    return std::move(objects_.extract(find(handle)).mapped());
  }

  std::vector<std::shared_ptr<Object>> all() {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<Object>> result;
    for (const auto& [handle, object] : objects_) result.push_back(object);
    return result;
  }

 private:
  auto find(Handle handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) fail(hipErrorInvalidHandle, "the ", kind_, " was destroyed, or never existed");
    return found;
  }

  const char* kind_;
  std::mutex mutex_;
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace emulator
