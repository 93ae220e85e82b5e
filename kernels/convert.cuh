// Conversions between the types that memory holds and the types that arithmetic uses.
#pragma once
#include "types.cuh"

namespace rocm_ep {

// The arch/ header has the float16 overload.
template <class T>
ROCM_EP_INLINE T widen(T value) {
  return value;
}
ROCM_EP_INLINE float widen(bf16 value) { return bit_cast<float>(static_cast<u32>(value.bits) << 16); }

template <class Stored, class T>
ROCM_EP_INLINE Stored narrow(T value) {
  return value;
}
template <>
ROCM_EP_INLINE f16 narrow<f16, float>(float value) {
  return to_f16(value);
}
template <>
ROCM_EP_INLINE bf16 narrow<bf16, float>(float value) {
  const u32 bits = bit_cast<u32>(value);
  // Rounding a NaN's payload could carry into the exponent or the sign.
  return {static_cast<u16>(value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

// C++ leaves out-of-range values undefined, and processors differ. This truncates, wraps round to
// the integer's width as NumPy does, and gives 0 for NaN and for what 64 bits cannot hold.
template <class Integer, class Real>
ROCM_EP_INLINE Integer to_integer(Real value) {
  constexpr Real TWO_TO_63 = 9223372036854775808.0;
  if (value >= -TWO_TO_63 && value < TWO_TO_63) return static_cast<Integer>(static_cast<i64>(value));
  return value > 0 && value < 2 * TWO_TO_63 ? static_cast<Integer>(static_cast<u64>(value)) : Integer(0);
}

}  // namespace rocm_ep
