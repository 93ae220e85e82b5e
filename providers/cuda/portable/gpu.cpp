#include "gpu.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "error.h"
#include "pool.h"

namespace rocm_ep {
namespace {

constexpr size_t kMaxSpareDeviceBytes = size_t{256} << 20;
constexpr size_t kMaxSparePinnedBytes = size_t{16} << 20;

}  // namespace

const Gpu& Gpu::find(const Driver& driver, int ordinal) {
  const int count = driver.count_devices();
  if (ordinal >= count) {
    fail(ROCM_EP_UNAVAILABLE, "device_id is ", ordinal, ", and this process sees ", count,
         count == 1 ? " GPU" : " GPUs", ". Choose a device_id below ", count, ".");
  }
  static auto& mutex = *new std::mutex;
  static auto& gpus = *new std::map<std::pair<const Driver*, int>, const Gpu*>;
  const std::lock_guard lock(mutex);
  const Gpu*& gpu = gpus[{&driver, ordinal}];
  if (!gpu) {
    CUdevice handle = 0;
    ROCM_EP_CALL(driver, cuDeviceGet, &handle, ordinal);
    gpu = new Gpu(driver, ordinal, handle);
  }
  return *gpu;
}

Gpu::Gpu(const Driver& driver, int ordinal, CUdevice handle)
    : driver(driver),
      ordinal(ordinal),
      handle(handle),
      context(platform::retain_context(driver, handle)),
      target(platform::name_target(driver, handle)),
      mapping(platform::find_mapping_limits(driver, handle)) {
  const DeviceScope scope(*this);
  ROCM_EP_CALL(driver, cuDeviceGetAttribute, &compute_units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle);
  stream = create_stream().release();
  device_pool =
      new Pool([this](size_t bytes) { return reinterpret_cast<void*>(allocate_from_driver(bytes).release()); },
               [&driver](void* address) { driver.cuMemFree_v2(device_address(address)); }, kMaxSpareDeviceBytes);
  pinned_pool = new Pool([this](size_t bytes) { return allocate_pinned(bytes).release(); }, driver.cuMemFreeHost,
                         kMaxSparePinnedBytes);
}

Owned<CUdeviceptr> Gpu::allocate_from_driver(size_t bytes) const {
  bytes = std::max<size_t>(bytes, 1);
  CUdeviceptr address = 0;
  CUresult status = driver.cuMemAlloc_v2(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    platform::forget_error(driver);
    device_pool->free_spares();
    status = driver.cuMemAlloc_v2(&address, bytes);
  }
  if (status != CUDA_SUCCESS) driver.raise(status, join(ROCM_EP_NAME(cuMemAlloc_v2), " of ", bytes, " bytes"));
  return {address, driver.cuMemFree_v2};
}

Owned<void*> Gpu::allocate_pinned(size_t bytes, unsigned extra_flags) const {
  void* address = nullptr;
  const unsigned flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | extra_flags;
  ROCM_EP_CALL(driver, cuMemHostAlloc, &address, bytes, flags);
  return {address, driver.cuMemFreeHost};
}

CUdeviceptr Gpu::map_to_device(void* pinned) const {
  CUdeviceptr address = 0;
  ROCM_EP_CALL(driver, cuMemHostGetDevicePointer_v2, &address, pinned, 0);
  return address;
}

Owned<CUstream> Gpu::create_stream() const {
  CUstream created = nullptr;
  ROCM_EP_CALL(driver, cuStreamCreate, &created, CU_STREAM_NON_BLOCKING);
  return {created, driver.cuStreamDestroy_v2};
}

Owned<CUevent> Gpu::create_event() const {
  CUevent created = nullptr;
  ROCM_EP_CALL(driver, cuEventCreate, &created, CU_EVENT_DISABLE_TIMING | platform::kSystemFenceFlags);
  return {created, driver.cuEventDestroy_v2};
}

}  // namespace rocm_ep
