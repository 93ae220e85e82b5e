// One GPU, shared by every provider in the process, and the owners of what is created on it.
#pragma once

#include <functional>
#include <utility>

#include "driver.h"

namespace rocm_ep {

// Kernels may assume this of every tensor's address.
inline constexpr size_t kAlignment = 256;

constexpr size_t align(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

// Pinning takes milliseconds, so a buffer that may have to grow starts at this size.
inline constexpr size_t kMinPinnedBytes = 256 << 10;

inline CUdeviceptr device_address(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

// Owns a driver object. It must be destroyed inside a DeviceScope.
template <class Handle>
class Owned {
 public:
  Owned() = default;
  Owned(Handle handle, std::function<void(Handle)> destroy) : handle_(handle), destroy_(std::move(destroy)) {}
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, {})), destroy_(std::move(other.destroy_)) {}
  Owned& operator=(Owned other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (handle_) destroy_(handle_);
  }

  Handle get() const { return handle_; }
  Handle release() { return std::exchange(handle_, {}); }
  explicit operator bool() const { return handle_ != Handle{}; }

 private:
  Handle handle_{};
  std::function<void(Handle)> destroy_;
};

class Pool;

// A handle: its copies share the stream and the pools. All members but `find` need a DeviceScope.
class Gpu {
 public:
  static const Gpu& find(const Driver& driver, int ordinal);

  Owned<CUdeviceptr> allocate_from_driver(size_t bytes) const;
  Owned<void*> allocate_pinned(size_t bytes, unsigned extra_flags = 0) const;
  CUdeviceptr map_to_device(void* pinned) const;
  Owned<CUstream> create_stream() const;
  Owned<CUevent> create_event() const;

  const Driver& driver;
  const int ordinal;
  const CUdevice handle;
  const platform::Context context;
  const std::string target;
  const MappingLimits mapping;
  int compute_units = 0;
  CUstream stream = nullptr;  // for loading and copies; for runs too, where the platform has one stream per device
  // The memory of the host's tensors.
  Pool* device_pool = nullptr;
  Pool* pinned_pool = nullptr;

 private:
  Gpu(const Driver& driver, int ordinal, CUdevice handle);
};

// Makes a device current on this thread, and then puts the caller's back.
class DeviceScope {
 public:
  explicit DeviceScope(const Gpu& gpu) : gpu_(gpu) {
    gpu.driver.check_process();
    previous_ = platform::enter_context(gpu.driver, gpu.context);
  }
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope() { platform::leave_context(gpu_.driver, gpu_.context, previous_); }

 private:
  const Gpu& gpu_;
  platform::Context previous_;
};

}  // namespace rocm_ep
