#include "mapped_tensors.h"

#include <algorithm>
#include <bit>

namespace rocm_ep {

void MappedTensors::begin(size_t input_bytes) {
  input_bytes_ = input_bytes;
  output_bytes_ = 0;
}

std::optional<CUdeviceptr> MappedTensors::allocate_output(size_t bytes) {
  if (bytes == 0 || bytes > limits.output_bytes - output_bytes_) return std::nullopt;
  const CUdeviceptr address = base_ + needed();
  output_bytes_ += align(bytes);
  return needed() <= capacity_ ? std::optional(address) : std::nullopt;
}

void MappedTensors::grow(size_t bytes) {
  const size_t most = limits.input_bytes + limits.output_bytes;
  const size_t size = std::min(std::bit_ceil(std::max(bytes, kMinPinnedBytes)), most);
  memory_ = {};
  capacity_ = 0;
  memory_ = gpu_.allocate_pinned(size, platform::kCachedHostMemoryFlags);
  base_ = gpu_.map_to_device(memory_.get());
  capacity_ = size;
}

}  // namespace rocm_ep
