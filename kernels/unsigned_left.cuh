// Matrix units multiply signed bytes. These take a left operand that memory holds unsigned, and subtract 128 from it.
// That is one instruction for four bytes here, and lets the tile be copied as it lies.
#pragma once
#include "types.cuh"

namespace rocm_ep {

template <class Bytes>
ROCM_EP_INLINE Bytes less_128(const Bytes& bytes) {
  auto words = bit_cast<Vec<u32, sizeof(Bytes) / sizeof(u32)>>(bytes);
#pragma unroll
  for (u32& word : words.at) word ^= 0x80808080;
  return bit_cast<Bytes>(words);
}

template <class Atom>
struct UnsignedLeftAtom : Atom {
  static ROCM_EP_INLINE typename Atom::Left load_left(const i8* tile, int stride, int lane) {
    return less_128(Atom::load_left(tile, stride, lane));
  }
};

template <class Dot>
struct UnsignedLeftDot {
  static ROCM_EP_INLINE i32 accumulate(i32 sum, const Vec<i8, 16>& a, const Vec<i8, 16>& b) {
    return Dot::accumulate(sum, less_128(a), b);
  }
};

}  // namespace rocm_ep
