#include "device.h"

#include <algorithm>

#include "error.h"

namespace rocm_ep {
namespace {

constexpr size_t kMaxSpareBytes = size_t{256} << 20;

}  // namespace

Device& Device::find(const Driver& driver, int ordinal) {
  const int count = driver.count_devices();
  if (ordinal >= count) {
    fail(ROCM_EP_UNAVAILABLE, "device_id is ", ordinal, ", and this process sees ", count,
         count == 1 ? " GPU" : " GPUs", ". Choose a device_id below ", count, ".");
  }
  static auto& mutex = *new std::mutex;
  static auto& devices = *new std::map<std::pair<const Driver*, int>, Device*>;
  const std::lock_guard lock(mutex);
  Device*& device = devices[{&driver, ordinal}];
  if (!device) {
    CUdevice handle = 0;
    ROCM_EP_CALL(driver, cuDeviceGet, &handle, ordinal);
    device = new Device(driver, ordinal, handle);
  }
  return *device;
}

Device::Device(const Driver& driver, int ordinal, CUdevice handle)
    : driver(driver),
      ordinal(ordinal),
      handle(handle),
      context(platform::retain_context(driver, handle)),
      target(platform::name_target(driver, handle)) {
  const DeviceScope scope(*this);
  ROCM_EP_CALL(driver, cuDeviceGetAttribute, &compute_units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle);
  stream = create_stream().release();
}

Owned<CUdeviceptr> Device::allocate(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  CUdeviceptr address = 0;
  CUresult status = driver.cuMemAlloc_v2(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    const std::lock_guard lock(mutex_);
    spare_.clear();
    spare_bytes_ = 0;
    status = driver.cuMemAlloc_v2(&address, bytes);
  }
  if (status != CUDA_SUCCESS) driver.raise(status, join(ROCM_EP_NAME(cuMemAlloc_v2), " of ", bytes, " bytes"));
  return {address, driver.cuMemFree_v2};
}

Owned<void*> Device::allocate_pinned(size_t bytes) const {
  void* address = nullptr;
  ROCM_EP_CALL(driver, cuMemHostAlloc, &address, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  return {address, driver.cuMemFreeHost};
}

Owned<CUstream> Device::create_stream() const {
  CUstream created = nullptr;
  ROCM_EP_CALL(driver, cuStreamCreate, &created, CU_STREAM_NON_BLOCKING);
  return {created, driver.cuStreamDestroy_v2};
}

Owned<CUevent> Device::create_event() const {
  CUevent created = nullptr;
  ROCM_EP_CALL(driver, cuEventCreate, &created, CU_EVENT_DISABLE_TIMING);
  return {created, driver.cuEventDestroy_v2};
}

bool Device::holds(CUdeviceptr address, size_t bytes) const {
  const auto is_ours = [this](CUdeviceptr byte) {
    int owner = -1;
    const CUresult status = driver.cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, byte);
    return status == CUDA_SUCCESS && owner == ordinal;
  };
  return bytes == 0 || (is_ours(address) && is_ours(address + bytes - 1));
}

CUdeviceptr Device::lend(size_t bytes) {
  bytes = align(std::clamp<size_t>(bytes, 1, INT64_MAX));
  Owned<CUdeviceptr> block;
  std::unique_lock lock(mutex_);
  if (const auto found = spare_.lower_bound(bytes); found != spare_.end() && found->first - bytes <= bytes / 2) {
    bytes = found->first;
    block = std::move(found->second);
    spare_.erase(found);
    spare_bytes_ -= bytes;
  } else {
    lock.unlock();
    block = allocate(bytes);
    lock.lock();
  }
  lent_.emplace(block.get(), bytes);
  return block.release();
}

void Device::take_back(CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  const auto loan = lent_.extract(address);
  if (!loan) return;
  Owned<CUdeviceptr> block(address, driver.cuMemFree_v2);
  const size_t bytes = loan.mapped();
  if (bytes > kMaxSpareBytes) return;
  while (spare_bytes_ + bytes > kMaxSpareBytes) spare_bytes_ -= spare_.extract(std::prev(spare_.end())).key();
  spare_.emplace(bytes, std::move(block));
  spare_bytes_ += bytes;
}

}  // namespace rocm_ep
