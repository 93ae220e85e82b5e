#include "device.h"

#include <algorithm>

#include "error.h"

namespace rocm_ep {

Owned<CUdeviceptr> Device::allocate(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  try {
    if (const size_t total = held_bytes_ += bytes; total > memory.limit) {
      fail(ROCM_EP_OUT_OF_MEMORY, "The session needs ", total, " bytes of device memory, and gpu_mem_limit is ",
           memory.limit, ". Raise it, or use smaller inputs.");
    }
    const CUdeviceptr address = memory.allocate ? allocate_externally(bytes) : allocate_from_driver(bytes).release();
    return {address, [this, bytes](CUdeviceptr block) {
              free(block);
              held_bytes_ -= bytes;
            }};
  } catch (...) {
    held_bytes_ -= bytes;
    throw;
  }
}

// The application's allocator knows only its own streams, so memory changes hands while the device is idle.
CUdeviceptr Device::allocate_externally(size_t bytes) const {
  void* address = memory.allocate(bytes);
  if (!address && memory.empty_cache) {
    memory.empty_cache();
    address = memory.allocate(bytes);
  }
  if (!address) {
    fail(ROCM_EP_OUT_OF_MEMORY, "gpu_external_alloc has no ", bytes, " bytes. Use smaller inputs, or free memory.");
  }
  Owned<void*> block(address, memory.free);
  if (device_address(address) % kAlignment != 0) {
    fail(ROCM_EP_INVALID_INPUT, "gpu_external_alloc returned ", address, ". Align its blocks to ", kAlignment,
         " bytes.");
  }
  ROCM_EP_CALL(driver, cuCtxSynchronize);
  return device_address(block.release());
}

void Device::free(CUdeviceptr address) const {
  if (memory.free) {
    driver.cuCtxSynchronize();
    memory.free(reinterpret_cast<void*>(address));
  } else {
    driver.cuMemFree_v2(address);
  }
}

}  // namespace rocm_ep
