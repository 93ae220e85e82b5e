#include "location.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <iterator>

namespace rocm_ep {
namespace {

constexpr RocmEpLocation kHost = {ROCM_EP_MEMORY_HOST, -1};

RocmEpLocation ask_runtime(const Driver& driver, CUdeviceptr address) {
  if (!platform::may_describe(driver, address)) return kHost;
  unsigned type = 0, managed = 0;  // HIP writes only the first byte of the second
  int device = -1;
  int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* answers[] = {&type, &managed, &device};
  // Unlike the call for one attribute, it succeeds for memory that it does not know, and leaves no error behind.
  ROCM_EP_CALL(driver, cuPointerGetAttributes, std::size(attributes), attributes, answers, address);
  if (type == 0) return kHost;
  if (!managed && type == CU_MEMORYTYPE_HOST) return {ROCM_EP_MEMORY_PINNED, -1};
  return {managed ? ROCM_EP_MEMORY_MANAGED : ROCM_EP_MEMORY_DEVICE, device};
}

// The kernel reports a bad address as an error, where reading it here would crash.
bool are_readable(CUdeviceptr first, CUdeviceptr last) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  const auto send = [&](CUdeviceptr byte) { return write(ends[1], reinterpret_cast<void*>(byte), 1) == 1; };
  const bool readable = send(first) && send(last);
  close(ends[0]);
  close(ends[1]);
  return readable;
}

}  // namespace

std::optional<RocmEpLocation> locate(const Driver& driver, const void* address, size_t bytes, RocmEpMemory declared) {
  if (bytes == 0) return kHost;
  const CUdeviceptr first = device_address(address), last = first + bytes - 1;
  if (!address || last < first) return std::nullopt;
  const RocmEpLocation start = ask_runtime(driver, first);
  if (start.memory != ROCM_EP_MEMORY_HOST) {
    const RocmEpLocation end = ask_runtime(driver, last);
    if (end.memory == start.memory && end.device_id == start.device_id) return start;
    if (!is_on_host(start) || !is_on_host(end)) return std::nullopt;  // an array may be pinned only in part
  }
  return declared == ROCM_EP_MEMORY_HOST || are_readable(first, last) ? std::optional(kHost) : std::nullopt;
}

bool bypasses(const Gpu& gpu, const RocmEpLocation& to, const RocmEpLocation& from) {
  return is_on_host(to) != is_on_host(from) && !kernels_can_use(is_on_host(to) ? from : to, gpu);
}

void queue_copy(const Gpu& gpu, void* to, const RocmEpLocation& to_location, const void* from,
                const RocmEpLocation& from_location, size_t bytes, CUstream stream) {
  const Driver& driver = gpu.driver;
  if (is_on_host(to_location) && is_on_host(from_location)) {
    ROCM_EP_CALL(driver, cuStreamSynchronize, stream);
    std::memmove(to, from, bytes);
  } else if (bypasses(gpu, to_location, from_location)) {
    ROCM_EP_CALL(driver, cuStreamSynchronize, stream);
    const Gpu& other = Gpu::find(driver, (is_on_host(to_location) ? from_location : to_location).device_id);
    const DeviceScope scope(other);
    queue_copy(other, to, to_location, from, from_location, bytes, other.stream);
    ROCM_EP_CALL(driver, cuStreamSynchronize, other.stream);
  } else if (is_on_host(from_location)) {
    ROCM_EP_CALL(driver, cuMemcpyHtoDAsync_v2, device_address(to), from, bytes, stream);
  } else if (is_on_host(to_location)) {
    ROCM_EP_CALL(driver, cuMemcpyDtoHAsync_v2, to, device_address(from), bytes, stream);
  } else if (kernels_can_use(to_location, gpu) && kernels_can_use(from_location, gpu)) {
    ROCM_EP_CALL(driver, cuMemcpyDtoDAsync_v2, device_address(to), device_address(from), bytes, stream);
  } else {
    const auto context_of = [&](const RocmEpLocation& location) {
      return kernels_can_use(location, gpu) ? gpu.context : Gpu::find(driver, location.device_id).context;
    };
    ROCM_EP_CALL(driver, cuMemcpyPeerAsync, device_address(to), context_of(to_location), device_address(from),
                 context_of(from_location), bytes, stream);
  }
}

}  // namespace rocm_ep
