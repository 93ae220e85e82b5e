// HIP's allocation, copies and pointer queries.
#include <cstring>
#include <vector>

#include "cache.h"
#include "counts.h"
#include "machine.h"
#include "memory.h"
#include "stream.h"

namespace emulator {
namespace {

using AllocationPointer = std::shared_ptr<const Allocation>;

enum class Side { kHost, kDevice, kEither };

hipError_t allocate_into(void** pointer, size_t bytes, hipMemoryType type) {
  return api([&] {
    required(pointer) = nullptr;
    *pointer = allocate(bytes, type);
  });
}

// As in HIP, this waits for the work that might use the memory.
void finish_and_release(const Allocation& allocation) {
  for (int device = 0; device < kDeviceCount; ++device) {
    if (allocation.type != hipMemoryTypeDevice || device == allocation.device) finish_device(device);
  }
  if (const auto view = find_cached_view(allocation)) release(*view);
  release(allocation);
}

hipError_t free_memory(void* pointer, bool is_host) {
  return api([&] {
    if (!pointer) return;
    const auto allocation = find_allocation(pointer);
    if (!allocation || allocation->start != pointer || (allocation->type == hipMemoryTypeHost) != is_host) {
      fail(hipErrorInvalidValue, "the pointer did not come from ", is_host ? "hipHostMalloc" : "hipMalloc",
           ", or was freed already");
    }
    finish_and_release(*allocation);
  });
}

// Returns null for pageable host memory.
AllocationPointer check_range(const char* role, const void* pointer, size_t bytes, Side side, int device) {
  if (!pointer) fail(hipErrorInvalidValue, "the ", role, " is null");
  AllocationPointer allocation = find_allocation(pointer);
  const bool on_device = allocation && allocation->type == hipMemoryTypeDevice;
  if (side == Side::kDevice && !allocation) fail(hipErrorInvalidValue, "the ", role, " is not device memory");
  if (side == Side::kHost && on_device) fail(hipErrorInvalidValue, "the ", role, " is device memory, not the host's");
  if (side == Side::kDevice && on_device && allocation->device != device) {
    fail(hipErrorInvalidValue, "the ", role, " is on device ", allocation->device, ", not device ", device);
  }
  if (allocation && bytes > allocation->bytes - (static_cast<const char*>(pointer) - allocation->start)) {
    fail(hipErrorInvalidValue, "the ", role, " runs out of bounds: ", bytes, " bytes at ", describe_address(pointer));
  }
  return allocation;
}

void enqueue_copy(Stream& stream, void* to, const AllocationPointer& to_owner, const void* from,
                  const AllocationPointer& from_owner, size_t bytes, bool wait) {
  // A copy to pageable memory is done when the call returns, and a pageable source has been read by then.
  wait = wait || !to_owner;
  const auto is_host = [](const AllocationPointer& owner) { return !owner || owner->type == hipMemoryTypeHost; };
  if (is_host(to_owner) != is_host(from_owner)) ++counts[is_host(to_owner) ? kDownloads : kUploads];
  if (!to_owner || !from_owner) counts[kPageableBytes] += bytes;
  for (const AllocationPointer& owner : {to_owner, from_owner}) {
    if (owner && owner->cached_from) fail(hipErrorInvalidValue, "a copy needs the host's pointer to mapped memory");
  }
  if (!wait && !from_owner) {
    std::vector<char> staged(static_cast<const char*>(from), static_cast<const char*>(from) + bytes);
    stream.enqueue([to, to_owner, staged = std::move(staged)] { std::memcpy(to, staged.data(), staged.size()); });
    return;
  }
  const Milestone done = stream.enqueue([to, to_owner, from, from_owner, bytes] { std::memmove(to, from, bytes); });
  if (wait) done.wait();
}

hipError_t copy(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t handle, bool wait) {
  return api([&] {
    if (unsigned(kind) > hipMemcpyDefault) fail(hipErrorInvalidMemcpyDirection, "unknown kind ", kind);
    const auto stream = find_stream(handle);
    if (bytes == 0) return;
    const auto side = [&](hipMemcpyKind device_kind) {
      if (kind == hipMemcpyDefault) return Side::kEither;
      return kind == device_kind || kind == hipMemcpyDeviceToDevice ? Side::kDevice : Side::kHost;
    };
    const auto to_owner = check_range("destination", to, bytes, side(hipMemcpyHostToDevice), stream->device());
    const auto from_owner = check_range("source", from, bytes, side(hipMemcpyDeviceToHost), stream->device());
    enqueue_copy(*stream, to, to_owner, from, from_owner, bytes, wait);
  });
}

AllocationPointer require_allocation(const void* pointer) {
  AllocationPointer allocation = find_allocation(pointer);
  if (!allocation) fail(hipErrorInvalidValue, "the pointer is not device or pinned memory");
  return allocation;
}

void refuse_to_crash(hipPointer_attribute attribute, const void* pointer) {
  if (attribute != HIP_POINTER_ATTRIBUTE_MEMORY_TYPE || find_allocation(pointer)) return;
  fail(hipErrorIllegalAddress, "HIP 6.0 and 6.1 crash if asked for the type of ordinary host memory; ask for its ",
       "device's ordinal first");
}

}  // namespace

HIP_API hipError_t hipMalloc(void** pointer, size_t bytes) {
  return allocate_into(pointer, bytes, hipMemoryTypeDevice);
}

HIP_API hipError_t hipHostMalloc(void** pointer, size_t bytes, unsigned flags) {
  return api([&] {
    required(pointer) = nullptr;
    *pointer = allocate(bytes, hipMemoryTypeHost);
    if (flags & hipHostMallocNonCoherent) allocate(bytes, hipMemoryTypeHost, find_allocation(*pointer));
    counts[kPinnedBytes] += bytes;
  });
}

HIP_API hipError_t hipMallocManaged(void** pointer, size_t bytes, unsigned) {
  return allocate_into(pointer, bytes, hipMemoryTypeManaged);
}

HIP_API hipError_t hipFree(void* pointer) { return free_memory(pointer, false); }

HIP_API hipError_t hipHostFree(void* pointer) { return free_memory(pointer, true); }

HIP_API hipError_t hipHostGetDevicePointer(void** device_pointer, void* host_pointer, unsigned flags) {
  return api([&] {
    if (flags != 0) fail(hipErrorInvalidValue, "the flags must be 0");
    const auto allocation = require_allocation(host_pointer);
    if (allocation->type != hipMemoryTypeHost) fail(hipErrorInvalidValue, "the memory is not pinned");
    const auto view = find_cached_view(*allocation);
    const std::ptrdiff_t offset = static_cast<char*>(host_pointer) - allocation->start;
    required(device_pointer) = (view ? view : allocation)->start + offset;
  });
}

HIP_API hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  return copy(to, from, bytes, kind, nullptr, kind != hipMemcpyDeviceToDevice);
}

HIP_API hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  return copy(to, from, bytes, kind, stream, false);
}

HIP_API hipError_t hipMemcpyHtoDAsync(void* to, void* from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyHostToDevice, stream);
}

HIP_API hipError_t hipMemcpyDtoHAsync(void* to, void* from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToHost, stream);
}

HIP_API hipError_t hipMemcpyDtoDAsync(void* to, void* from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToDevice, stream);
}

HIP_API hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                                      hipStream_t handle) {
  return api([&] {
    const auto stream = find_stream(handle);
    if (bytes == 0) return;
    const auto to_owner = check_range("destination", to, bytes, Side::kDevice, to_device);
    const auto from_owner = check_range("source", from, bytes, Side::kDevice, from_device);
    enqueue_copy(*stream, to, to_owner, from, from_owner, bytes, false);
  });
}

HIP_API hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t handle) {
  return api([&] {
    const auto stream = find_stream(handle);
    if (bytes == 0) return;
    const auto owner = check_range("destination", to, bytes, Side::kDevice, stream->device());
    stream->enqueue([to, owner, value, bytes] { std::memset(to, value, bytes); });
  });
}

HIP_API hipError_t hipMemsetD8Async(void* to, unsigned char value, size_t count, hipStream_t stream) {
  return hipMemsetAsync(to, value, count, stream);
}

HIP_API hipError_t hipPointerGetAttribute(void* value, hipPointer_attribute attribute, void* pointer) {
  return api([&] {
    refuse_to_crash(attribute, pointer);
    const auto allocation = require_allocation(pointer);
    const auto answer = [&]<class T>(T result) { required(static_cast<T*>(value)) = result; };
    const bool is_managed = allocation->type == hipMemoryTypeManaged;  // which HIP counts as host memory here
    // clang-format off
    switch (attribute) {
      case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE: return answer(is_managed ? hipMemoryTypeHost : allocation->type);
      case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER: return answer(pointer);
      case HIP_POINTER_ATTRIBUTE_IS_MANAGED: return answer(is_managed);
      case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return answer(allocation->device);
      case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR: return answer(static_cast<void*>(allocation->start));
    }
    // clang-format on
    fail(hipErrorNotSupported, "the emulated device does not have pointer attribute ", attribute);
  });
}

// As in HIP, memory that the runtime does not know is no error here, and is on device -2.
HIP_API hipError_t hipDrvPointerGetAttributes(unsigned count, hipPointer_attribute* attributes, void** values,
                                              void* pointer) {
  return api([&] {
    if (count == 0 || !attributes || !values || !pointer) fail(hipErrorInvalidValue, "an argument is null");
    const bool is_known = find_allocation(pointer) != nullptr;
    for (unsigned i = 0; i < count; ++i) {
      refuse_to_crash(attributes[i], pointer);
      if (is_known) {
        hipPointerGetAttribute(values[i], attributes[i], pointer);
      } else if (attributes[i] == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
        required(static_cast<int*>(values[i])) = -2;
      }
    }
  });
}

}  // namespace emulator
