// The element types of 8 bits and fewer. Each takes a byte, and lies in its low bits, as in ml_dtypes.
// They are converted in software: each vendor's instructions know only its own formats, on its newest cards.
#pragma once
#include "types.cuh"

namespace rocm_ep {

// Which codes are not numbers.
enum class Specials { IEEE, ALL_ONES_IS_NAN, NEGATIVE_ZERO_IS_NAN, NONE };

template <int EXPONENT_BITS, int FRACTION_BITS, Specials SPECIALS>
struct SmallFloat {
  static constexpr int BIAS = (1 << (EXPONENT_BITS - 1)) - (SPECIALS != Specials::NEGATIVE_ZERO_IS_NAN);
  static constexpr int DROPPED_BITS = 23 - FRACTION_BITS;
  static constexpr u32 SIGN = 1u << (EXPONENT_BITS + FRACTION_BITS);
  static constexpr u32 FRACTION = (1u << FRACTION_BITS) - 1;
  static constexpr u32 LARGEST =
      SIGN - 1 - (SPECIALS == Specials::IEEE ? FRACTION + 1 : SPECIALS == Specials::ALL_ONES_IS_NAN);
  static constexpr u32 REBIAS = (127 - BIAS) << 23;
  static constexpr u32 SUBNORMAL_STEPS = 1u << (BIAS - 1 + FRACTION_BITS);  // in 1.0

  u8 bits;

  ROCM_EP_INLINE float value() const {
    const u32 code = bits & (SIGN - 1), sign = bits & SIGN ? 0x80000000u : 0;
    if (SPECIALS == Specials::NEGATIVE_ZERO_IS_NAN && bits == SIGN) return bit_cast<float>(0x7fc00000u);
    u32 size = (code << DROPPED_BITS) + REBIAS;
    if (code <= FRACTION) size = bit_cast<u32>(static_cast<float>(code) * (1.0f / SUBNORMAL_STEPS));
    if (code > LARGEST) size = 0x7f800000u | (code & FRACTION) << DROPPED_BITS;
    return bit_cast<float>(sign | size);
  }

  // Rounds to the nearest, ties to even. What is too large becomes infinity, failing that NaN, failing that the largest.
  static ROCM_EP_INLINE SmallFloat from(float value) {
    const u32 size = bit_cast<u32>(value) & 0x7fffffffu, sign = bit_cast<u32>(value) >> 31 ? SIGN : 0;
    const bool is_nan = size > 0x7f800000u;
    u32 code = (size - REBIAS + (1u << (DROPPED_BITS - 1)) - 1 + (size >> DROPPED_BITS & 1)) >> DROPPED_BITS;
    if (size < REBIAS + (1u << 23)) code = static_cast<u32>(rintf(bit_cast<float>(size) * SUBNORMAL_STEPS));
    if constexpr (SPECIALS == Specials::NEGATIVE_ZERO_IS_NAN) {
      return {static_cast<u8>(code > LARGEST ? SIGN : code == 0 ? 0 : sign | code)};
    } else if constexpr (SPECIALS == Specials::NONE) {
      return {static_cast<u8>(is_nan ? sign ^ SIGN : sign | lesser(code, LARGEST))};  // a zero, as ml_dtypes has it
    } else {
      const u32 payload = is_nan ? greater(size >> DROPPED_BITS & FRACTION, 1u) : 0;
      return {static_cast<u8>(sign | lesser(code, LARGEST + 1) | payload)};
    }
  }
};

// A power of two, with no sign and no zero.
struct f8e8m0 {
  u8 bits;

  ROCM_EP_INLINE float value() const {
    return bit_cast<float>(bits == 0xff ? 0x7fc00000u : bits == 0 ? 0x00400000u : static_cast<u32>(bits) << 23);
  }
  // Cast has already rounded the value, in the way that its node asks.
  static ROCM_EP_INLINE f8e8m0 from(float value) { return {static_cast<u8>(bit_cast<u32>(value) >> 23)}; }
};

template <class Wide, int BITS>
struct SmallInteger {
  static constexpr int MASK = (1 << BITS) - 1;
  static constexpr int LOWEST = Wide(-1) < 0 ? -(1 << (BITS - 1)) : 0;

  u8 bits;

  ROCM_EP_INLINE Wide value() const { return static_cast<Wide>(((bits - LOWEST) & MASK) + LOWEST); }

  // Integers wrap round. A float out of range, for which ONNX defines nothing, gives 0 as in ml_dtypes.
  template <class Integer>
  static ROCM_EP_INLINE SmallInteger from(Integer value) {
    return {static_cast<u8>(value & MASK)};
  }
  static ROCM_EP_INLINE SmallInteger from(float value) {
    return from(value > LOWEST - 1 && value < LOWEST + MASK + 1 ? static_cast<int>(value) : 0);
  }
  static ROCM_EP_INLINE SmallInteger from(double value) { return from(static_cast<float>(trunc(value))); }
};

using f8e4m3fn = SmallFloat<4, 3, Specials::ALL_ONES_IS_NAN>;
using f8e4m3fnuz = SmallFloat<4, 3, Specials::NEGATIVE_ZERO_IS_NAN>;
using f8e5m2 = SmallFloat<5, 2, Specials::IEEE>;
using f8e5m2fnuz = SmallFloat<5, 2, Specials::NEGATIVE_ZERO_IS_NAN>;
using f6e2m3 = SmallFloat<2, 3, Specials::NONE>;
using f6e3m2 = SmallFloat<3, 2, Specials::NONE>;
using f4e2m1 = SmallFloat<2, 1, Specials::NONE>;
using i4 = SmallInteger<i8, 4>;
using u4 = SmallInteger<u8, 4>;
using i2 = SmallInteger<i8, 2>;
using u2 = SmallInteger<u8, 2>;

}  // namespace rocm_ep
