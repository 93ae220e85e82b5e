// Scalar functions whose meaning ONNX fixes and C++ does not.
#pragma once
#include "convert.cuh"

namespace rocm_ep {

constexpr float LOG2_E = 1.44269504088896340736f;

template <class Real>
ROCM_EP_INLINE Real infinity() {
  return bit_cast<float>(0x7f800000u);
}

ROCM_EP_INLINE float exponential(float x) { return expf(x); }
ROCM_EP_INLINE double exponential(double x) { return exp(x); }
// Within 2e-7, in a fifth of the instructions that expf and a division take.
ROCM_EP_INLINE float sigmoid(float x) { return quick_reciprocal(1 + quick_exp2(-LOG2_E * x)); }
ROCM_EP_INLINE double sigmoid(double x) { return 1 / (1 + exp(-x)); }
ROCM_EP_INLINE float logarithm_of_one_plus(float x) { return log1pf(x); }
ROCM_EP_INLINE double logarithm_of_one_plus(double x) { return log1p(x); }
ROCM_EP_INLINE float square_root(float x) { return sqrtf(x); }
ROCM_EP_INLINE double square_root(double x) { return sqrt(x); }
ROCM_EP_INLINE float inexact_power(float x, float y) { return powf(x, y); }
ROCM_EP_INLINE double inexact_power(double x, double y) { return pow(x, y); }
ROCM_EP_INLINE float nearest_whole(float x) { return rintf(x); }
ROCM_EP_INLINE double nearest_whole(double x) { return rint(x); }
ROCM_EP_INLINE float magnitude(float x) { return fabsf(x); }
ROCM_EP_INLINE double magnitude(double x) { return fabs(x); }

// Unlike fmax and fmin, these pass a NaN on.
template <class T>
ROCM_EP_INLINE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
ROCM_EP_INLINE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

// Keys that order elements of up to 32 bits, with NaN above every number. Of equals, the earliest has the largest.
template <bool DESCENDING, class T>
ROCM_EP_INLINE i64 ordering_key(T value, i64 position) {
  i32 rank;
  if constexpr (T(0.5) != 0) rank = value != value ? 0x7fffffff : value < 0 ? -bit_cast<i32>(-value) : bit_cast<i32>(fabsf(value));
  else rank = static_cast<i32>(static_cast<u32>(value) ^ (T(-1) > 0 ? 0x80000000u : 0));
  return bit_cast<i64>(Vec<u32, 2>{{~static_cast<u32>(position), static_cast<u32>(DESCENDING ? rank : ~rank)}});
}
ROCM_EP_INLINE i64 keyed_position(i64 key) { return ~static_cast<u32>(key); }

// Integer division never traps: by zero it gives 0, and the lowest value over -1 wraps round.
template <class T>
ROCM_EP_INLINE T truncated_div(T a, T b) {
  if (T(-1) < T(0) && b == T(-1)) return static_cast<T>(0ull - static_cast<u64>(a));
  return b == 0 ? T(0) : static_cast<T>(a / b);
}
template <class T>
ROCM_EP_INLINE T truncated_mod(T a, T b) {
  return b == 0 || (T(-1) < T(0) && b == T(-1)) ? T(0) : static_cast<T>(a % b);
}
template <class T>
ROCM_EP_INLINE T floor_div(T a, T b) {
  const T remainder = truncated_mod(a, b);
  return truncated_div(a, b) - (remainder != 0 && (remainder < 0) != (b < 0));
}
template <class T>
ROCM_EP_INLINE T floor_mod(T a, T b) {
  const T remainder = truncated_mod(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? static_cast<T>(remainder + b) : remainder;
}

template <class Real>
ROCM_EP_INLINE Real real_floor_mod(Real a, Real b) {
  const Real remainder = fmod(a, b);
  return remainder == 0 ? copysign(Real(0), b) : (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// A distance that is negative, or as large as the type is wide, shifts every bit out.
template <class T>
ROCM_EP_INLINE T shift_left(T bits, T distance) {
  return static_cast<u64>(distance) < 8 * sizeof(T) ? static_cast<T>(static_cast<u64>(bits) << distance) : T(0);
}
template <class T>
ROCM_EP_INLINE T shift_right(T bits, T distance) {
  return static_cast<u64>(distance) < 8 * sizeof(T) ? static_cast<T>(bits >> distance) : T(bits < T(0) ? -1 : 0);
}

// Division of an index, which is never negative, by a size. `reciprocal` is 2^62 / divisor + 1.
template <int DIVISOR>
ROCM_EP_INLINE i32 quotient(i32 index) {
  return static_cast<u32>(index) / DIVISOR;
}
template <int DIVISOR>
ROCM_EP_INLINE i64 quotient(i64 index) {
  return static_cast<u64>(index) / DIVISOR;
}
ROCM_EP_INLINE i32 quotient(i32 index, i32, u64 reciprocal) {
  const u64 wide = static_cast<u32>(index);
  return static_cast<i32>((wide * (reciprocal >> 32) + (wide * static_cast<u32>(reciprocal) >> 32)) >> 30);
}
// The estimate is at most 2 too large. Real divisions, of some 150 instructions each, would double a GEMM's code.
ROCM_EP_INLINE i64 quotient(i64 index, i64 divisor, u64 reciprocal) {
  const u64 estimate = __umul64hi(static_cast<u64>(index) << 1, reciprocal << 1);
  const i64 rest = index - estimate * divisor;
  return estimate - (rest < 0) - (rest < -divisor);
}
// Where the index times the divisor is below 2^32. `reciprocal` is 2^32 / divisor + 1.
ROCM_EP_INLINE i32 short_quotient(u32 index, u32 reciprocal) { return static_cast<u64>(index) * reciprocal >> 32; }

// A GPU's pow is a few ulps off, so 9^0.5 or 10^3 would truncate to the whole number below. The CPU's is exact there.
template <class Real>
ROCM_EP_INLINE Real real_power(Real base, Real exponent) {
  if (exponent == Real(0.5) && base > 0) return square_root(base);
  const Real result = inexact_power(base, exponent), whole = nearest_whole(result);
  // No whole number under 2^64 is a 64th power, apart from 0 and 1.
  const bool may_be_whole = base == nearest_whole(base) && exponent * 32 == nearest_whole(exponent * 32);
  const Real four_ulps = magnitude(whole) * Real(sizeof(Real) == 4 ? 0x1p-21 : 0x1p-50);
  return may_be_whole && magnitude(result - whole) <= four_ulps ? whole : result;
}

// Exact, and wrapping round on overflow. A negative exponent truncates towards zero.
template <class T, class Exponent>
ROCM_EP_INLINE T integer_power(T base, Exponent exponent) {
  if (exponent < Exponent(0)) return base == 1 ? T(1) : T(-1) < T(0) && base == T(-1) ? T(exponent & 1 ? -1 : 1) : T(0);
  u64 result = 1;
  for (u64 square = base, bits = exponent; bits != 0; bits >>= 1, square *= square)
    if (bits & 1) result *= square;
  return static_cast<T>(result);
}

// An index that comes from data. One out of range is reported to the host, and never reaches memory.
ROCM_EP_INLINE bool check_index(i64 index, i64 extent, bool used, i32* fault_word, i32 fault) {
  const bool inside = index >= -extent && index < extent;
  if (used && !inside) *fault_word = fault;
  return used && inside;
}

}  // namespace rocm_ep
