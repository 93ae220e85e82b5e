#include "tensors.h"

#include <algorithm>
#include <numeric>

#include "packing.h"

namespace rocm_ep {
namespace {

constexpr size_t kWidestElement = 16;

struct Layout {
  explicit Layout(const OrtValue* value) {
    ONNXTensorElementDataType type{};
    check(ort.GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
    element_type = onnx_element_type(type);
  }

  int32_t element_type;
  const int64_t* dims = nullptr;
  size_t rank = 0;
};

size_t count_elements(const RocmEpTensor& tensor) {
  return std::accumulate(tensor.dims, tensor.dims + tensor.rank, size_t{1}, std::multiplies());
}

}  // namespace

RocmEpStream* RunTensors::stream() const {
  void* const given = get<void*>(ort.KernelContext_GetGPUComputeStream, context_);
  return given ? static_cast<RocmEpStream*>(given) : provider_.info.user_stream;
}

void RunTensors::take_input(size_t slot, RocmEpTensor& tensor) {
  const OrtValue* const value = get<const OrtValue*>(ort.KernelContext_GetInput, context_, slot);
  const Layout layout(value);
  if (layout.rank > ROCM_EP_MAX_RANK) {
    fail(ROCM_EP_INVALID_INPUT, "An input has ", layout.rank, " dimensions, and the provider takes at most ",
         ROCM_EP_MAX_RANK, ".");
  }
  tensor.data = const_cast<void*>(get<const void*>(ort.GetTensorData, value));
  tensor.element_type = layout.element_type;
  tensor.memory = ROCM_EP_MEMORY_DEVICE;
  tensor.rank = layout.rank;
  std::copy_n(layout.dims, layout.rank, tensor.dims);
  if (const unsigned bits = packed_bits(tensor.element_type)) {
    const std::vector<uint8_t> packed = download(tensor.data, get<size_t>(ort.GetTensorSizeInBytes, value));
    tensor.data = unpacked_inputs_.emplace_back(unpack(packed, bits)).data();
    tensor.memory = ROCM_EP_MEMORY_HOST;
  }
}

void RunTensors::place_output(size_t slot, RocmEpTensor& tensor) {
  const unsigned bits = packed_bits(tensor.element_type);
  size_t bytes = count_elements(tensor) * (bits ? 1 : kWidestElement);
  void* destination = nullptr;
  if (slot != kUnwanted) {
    OrtValue* const value = get<OrtValue*>(ort.KernelContext_GetOutput, context_, slot, tensor.dims, tensor.rank);
    if (Layout(value).element_type != tensor.element_type) {
      fail(ROCM_EP_INVALID_BLOB, "The model declares another type for a partition's output than it computes.");
    }
    tensor.data = destination = get<void*>(ort.GetTensorMutableData, value);
    if (!bits && tensor.memory == ROCM_EP_MEMORY_PINNED) return;  // which may be anywhere
    if (!bits) {
      bytes = get<size_t>(ort.GetTensorSizeInBytes, value);
      RocmEpLocation location{};
      provider_.check(provider_.api.locate(provider_.handle, destination, bytes, &location));
      if (location.memory == ROCM_EP_MEMORY_MANAGED || location.device_id == provider_.info.device_id) return;
    }
  }
  if (bytes == 0) return;
  provider_.check(provider_.api.allocate(provider_.handle, bytes, ROCM_EP_MEMORY_DEVICE, &tensor.data));
  const auto free = [&provider = provider_](void* address) { provider.api.deallocate(provider.handle, address); };
  detours_.push_back({{tensor.data, free}, bytes, destination, bits});
}

void RunTensors::deliver_outputs() const {
  for (const auto& [memory, bytes, destination, bits] : detours_) {
    if (!destination) continue;
    if (bits) {
      const std::vector<uint8_t> packed = pack(download(memory.get(), bytes), bits);
      provider_.copy(destination, ROCM_EP_MEMORY_DEVICE, packed.data(), ROCM_EP_MEMORY_HOST, packed.size(), nullptr);
    } else {
      provider_.copy(destination, ROCM_EP_MEMORY_DEVICE, memory.get(), ROCM_EP_MEMORY_DEVICE, bytes, nullptr);
    }
  }
}

std::vector<uint8_t> RunTensors::download(const void* data, size_t bytes) const {
  std::vector<uint8_t> copy(bytes);
  provider_.copy(copy.data(), ROCM_EP_MEMORY_HOST, data, ROCM_EP_MEMORY_DEVICE, bytes, stream());
  return copy;
}

}  // namespace rocm_ep
