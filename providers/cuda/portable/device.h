// One GPU, shared by every provider in the process, and the owners of what is created on it.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "driver.h"

namespace rocm_ep {

// Kernels may assume this of every tensor's address.
inline constexpr size_t kAlignment = 256;

constexpr size_t align(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

// Owns a driver object. It must be destroyed inside a DeviceScope.
template <class Handle>
class Owned {
 public:
  Owned() = default;
  Owned(Handle handle, CUresult (*destroy)(Handle)) : handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, {})), destroy_(other.destroy_) {}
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
  CUresult (*destroy_)(Handle) = nullptr;
};

// All members but `find` need a DeviceScope.
class Device {
 public:
  static Device& find(const Driver& driver, int ordinal);

  Owned<CUdeviceptr> allocate(size_t bytes);
  Owned<void*> allocate_pinned(size_t bytes) const;
  Owned<CUstream> create_stream() const;
  Owned<CUevent> create_event() const;

  // Whether a range starts and ends in this device's memory. A kernel that strays from it can end the process.
  bool holds(CUdeviceptr address, size_t bytes) const;

  // Memory for the host's tensors. The driver takes up to milliseconds to allocate or free, so some is kept for reuse.
  CUdeviceptr lend(size_t bytes);
  void take_back(CUdeviceptr address);

  const Driver& driver;
  const int ordinal;
  const CUdevice handle;
  const platform::Context context;
  const std::string target;
  int compute_units = 0;
  CUstream stream = nullptr;  // for loading and copies; for runs too, where the platform has one stream per device

 private:
  Device(const Driver& driver, int ordinal, CUdevice handle);

  std::mutex mutex_;
  std::unordered_map<CUdeviceptr, size_t> lent_;
  std::multimap<size_t, Owned<CUdeviceptr>> spare_;
  size_t spare_bytes_ = 0;
};

// Makes a device current on this thread, and then puts the caller's back.
class DeviceScope {
 public:
  explicit DeviceScope(const Device& device) : device_(device) {
    device.driver.check_process();
    previous_ = platform::enter_context(device.driver, device.context);
  }
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope() { platform::leave_context(device_.driver, device_.context, previous_); }

 private:
  const Device& device_;
  platform::Context previous_;
};

}  // namespace rocm_ep
