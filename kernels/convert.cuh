// Conversions between the types that memory holds and the types that arithmetic uses.
#pragma once
#include "short_types.cuh"

namespace rocm_ep {

// The arch/ header has the float16 overload.
template <class T>
ROCM_EP_INLINE T widen(T value) {
  return value;
}
ROCM_EP_INLINE float widen(bf16 value) { return bit_cast<float>(static_cast<u32>(value.bits) << 16); }
template <int EXPONENT_BITS, int FRACTION_BITS, Specials SPECIALS>
ROCM_EP_INLINE float widen(SmallFloat<EXPONENT_BITS, FRACTION_BITS, SPECIALS> stored) {
  return stored.value();
}
ROCM_EP_INLINE float widen(f8e8m0 stored) { return stored.value(); }
template <class Wide, int BITS>
ROCM_EP_INLINE Wide widen(SmallInteger<Wide, BITS> stored) {
  return stored.value();
}

template <class Stored, class T>
ROCM_EP_INLINE Stored narrow(T value) {
  if constexpr (__is_class(Stored)) {
    return Stored::from(value);
  } else {
    return value;
  }
}
template <>
ROCM_EP_INLINE f16 narrow<f16, float>(float value) {
  return to_f16(value);
}
template <>
ROCM_EP_INLINE bf16 narrow<bf16, float>(float value) {
  const u32 bits = bit_cast<u32>(value);
  // Rounding a NaN's payload could carry into the exponent or the sign.
  const u32 nan = bits >> 16 | (bits & 0x7f0000 ? 0 : 0x40);
  return {static_cast<u16>(value != value ? nan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

// C++ leaves out-of-range values undefined, and processors differ. This truncates, wraps round to
// the integer's width as NumPy does, and gives 0 for NaN and for what 64 bits cannot hold.
template <class Integer, class Real>
ROCM_EP_INLINE Integer to_integer(Real value) {
  constexpr Real TWO_TO_63 = 9223372036854775808.0;
  if (value >= -TWO_TO_63 && value < TWO_TO_63) return static_cast<Integer>(static_cast<i64>(value));
  return value > 0 && value < 2 * TWO_TO_63 ? static_cast<Integer>(static_cast<u64>(value)) : Integer(0);
}

// Saturates. NaN gives the lowest.
ROCM_EP_INLINE i32 to_integer_within(float whole, float lowest, float highest) {
  return static_cast<i32>(fminf(fmaxf(whole, lowest), highest));
}

// Rounds to odd, so that rounding the result to a shorter float is the same as rounding the double directly.
ROCM_EP_INLINE float to_odd_float(double value) {
  const float nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  return bit_cast<float>((bit_cast<u32>(nearest) - (fabsf(nearest) > fabs(value))) | 1);
}

}  // namespace rocm_ep
