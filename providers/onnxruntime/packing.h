// ONNX Runtime packs the types that are narrower than a byte, and a plan gives each element a byte of its own.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rocm_ep {

// The bits of one element of an ONNX type, or 0 for one that is not packed.
constexpr unsigned packed_bits(int32_t element_type) {
  constexpr int32_t kUint4 = 21, kInt4 = 22, kFloat4 = 23, kUint2 = 25, kInt2 = 26;
  if (element_type == kUint4 || element_type == kInt4 || element_type == kFloat4) return 4;
  return element_type == kUint2 || element_type == kInt2 ? 2 : 0;
}

inline std::vector<uint8_t> unpack(std::span<const uint8_t> packed, unsigned bits) {
  std::vector<uint8_t> elements(packed.size() * 8 / bits);
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = packed[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
  return elements;
}

inline std::vector<uint8_t> pack(std::span<const uint8_t> elements, unsigned bits) {
  std::vector<uint8_t> packed((elements.size() * bits + 7) / 8);
  for (size_t i = 0; i < elements.size(); ++i)
    packed[i * bits / 8] |= (elements[i] & ((1 << bits) - 1)) << (i * bits % 8);
  return packed;
}

}  // namespace rocm_ep
