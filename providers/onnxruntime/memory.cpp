#include "memory.h"

#include <algorithm>

namespace rocm_ep {
namespace {

// Larger ones are quicker in pieces, which the host copies while the next is on the bus.
constexpr size_t kMaxStagedInput = 48 << 10;
constexpr size_t kMaxStagedOutput = 512 << 10;

bool is_host(const OrtMemoryDevice* device) {
  return ort.MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU;
}

void clear(const Provider& provider, void* address, size_t bytes) {
  constexpr size_t kPiece = 4 << 20;
  static const void* const zeros = [&] {  // never freed, like the one GPU's provider
    void* made = nullptr;
    provider.check(provider.api.allocate(provider.handle, kPiece, ROCM_EP_MEMORY_DEVICE, &made));
    provider.copy(made, ROCM_EP_MEMORY_DEVICE, std::vector<char>(kPiece).data(), ROCM_EP_MEMORY_HOST, kPiece, nullptr);
    return made;
  }();
  for (size_t done = 0; done < bytes; done += kPiece) {
    provider.copy(static_cast<char*>(address) + done, ROCM_EP_MEMORY_DEVICE, zeros, ROCM_EP_MEMORY_DEVICE,
                  std::min(kPiece, bytes - done), nullptr);
  }
}

}  // namespace

Allocator::Allocator(Backend& backend, const OrtMemoryInfo* info, const Provider* session)
    : backend_(backend), info_(info), device_id_(get<int>(ort.MemoryInfoGetId, info)), session_(session) {
  // Alloc has no status, and a null would become a tensor. So it throws, as ONNX Runtime's own allocators do.
  Alloc = Reserve = [](OrtAllocator* self, size_t bytes) { return static_cast<Allocator*>(self)->allocate(bytes); };
  Free = [](OrtAllocator* base, void* address) {
    if (!address) return;
    const Allocator& self = *static_cast<Allocator*>(base);
    const Provider& provider = self.backend_.provider_for(self.device_id_);
    provider.api.deallocate(provider.handle, address);
  };
  Info = [](const OrtAllocator* self) { return static_cast<const Allocator*>(self)->info_; };
  // For the run option memory.enable_memory_arena_shrinkage.
  if (!session) return;
  Shrink = [](OrtAllocator* self) {
    const Provider& provider = *static_cast<Allocator*>(self)->session_;
    return guarded([&] { provider.check(provider.api.trim(provider.handle)); });
  };
}

void* Allocator::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  RocmEpMemory memory = ROCM_EP_MEMORY_DEVICE;
  if (session_ && staging.inputs_left > 0) {
    --staging.inputs_left;
    ++staging.uploads;
    if (bytes <= kMaxStagedInput) memory = ROCM_EP_MEMORY_PINNED;
  } else if (session_ && staging.is_for_outputs && bytes <= kMaxStagedOutput) {
    memory = ROCM_EP_MEMORY_PINNED;
  }
  const Provider& provider = backend_.provider_for(device_id_);
  void* address = nullptr;
  provider.check(provider.api.allocate(provider.handle, bytes, memory, &address));
  // genai counts on WebGPU's new buffers being zero, for the states of hybrid models.
  if (kServesGenai && !staging.is_in_run) clear(provider, address, bytes);
  return address;
}

Transfer::Transfer(Backend& backend) : backend_(backend) {
  Release = [](OrtDataTransferImpl* self) { delete static_cast<Transfer*>(self); };
  CanCopy = [](const OrtDataTransferImpl* base, const OrtMemoryDevice* from, const OrtMemoryDevice* to) {
    const Transfer& self = *static_cast<const Transfer*>(base);
    return self.is_ours(from) ? self.is_ours(to) || is_host(to) : is_host(from) && self.is_ours(to);
  };
  CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                   size_t count) {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) {
        static_cast<Transfer*>(self)->copy(from[i], to[i], streams ? streams[i] : nullptr);
      }
    });
  };
}

bool Transfer::is_ours(const OrtMemoryDevice* device) const {
  return ort.MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_GPU &&
         ort.MemoryDevice_GetVendorId(device) == backend_.vendor.memory_vendor_id;
}

void Transfer::copy(const OrtValue* from, OrtValue* to, OrtSyncStream* stream) const {
  const OrtMemoryDevice *source = ort.Value_GetMemoryDevice(from), *destination = ort.Value_GetMemoryDevice(to);
  const auto memory_of = [](auto* device) { return is_host(device) ? ROCM_EP_MEMORY_HOST : ROCM_EP_MEMORY_DEVICE; };
  const size_t bytes = get<size_t>(ort.GetTensorSizeInBytes, from);
  if (const size_t room = get<size_t>(ort.GetTensorSizeInBytes, to); room != bytes) {
    fail(ROCM_EP_INVALID_INPUT, "A tensor of ", bytes, " bytes cannot be copied into one of ", room, ".");
  }
  const Provider& provider =
      backend_.provider_for(ort.MemoryDevice_GetDeviceId(is_host(destination) ? source : destination));
  provider.copy(get<void*>(ort.GetTensorMutableData, to), memory_of(destination),
                get<const void*>(ort.GetTensorData, from), memory_of(source), bytes,
                stream ? static_cast<RocmEpStream*>(ort.SyncStream_GetHandle(stream)) : nullptr);
}

}  // namespace rocm_ep
