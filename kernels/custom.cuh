// What a custom operator's source may take for granted. Run-time compilers have no headers, so these stand in.
// The user's code is in a namespace within this one, where its own names hide these, and these hide the compiler's.
#pragma once
#include "types.cuh"

#ifndef INFINITY
#define INFINITY (::rocm_ep::bit_cast<float>(0x7f800000u))
#endif
#ifndef NAN
#define NAN (::rocm_ep::bit_cast<float>(0x7fc00000u))
#endif
#ifndef FLT_MAX
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

namespace rocm_ep_custom {

using int8_t = rocm_ep::i8;
using int16_t = rocm_ep::i16;
using int32_t = rocm_ep::i32;
using int64_t = rocm_ep::i64;
using uint8_t = rocm_ep::u8;
using uint16_t = rocm_ep::u16;
using uint32_t = rocm_ep::u32;
using uint64_t = rocm_ep::u64;

// Arithmetic on it happens in float, and is rounded when it is stored.
struct half {
  rocm_ep::f16 stored;

  half() = default;
  ROCM_EP_INLINE half(float value) : stored(rocm_ep::to_f16(value)) {}
  ROCM_EP_INLINE operator float() const { return rocm_ep::widen(stored); }
  ROCM_EP_INLINE half& operator+=(float other) { return *this = *this + other; }
  ROCM_EP_INLINE half& operator-=(float other) { return *this = *this - other; }
  ROCM_EP_INLINE half& operator*=(float other) { return *this = *this * other; }
  ROCM_EP_INLINE half& operator/=(float other) { return *this = *this / other; }
};
using __half = half;

ROCM_EP_INLINE float __half2float(half value) { return value; }
ROCM_EP_INLINE half __float2half(float value) { return value; }
ROCM_EP_INLINE half __float2half_rn(float value) { return value; }
ROCM_EP_INLINE half __hadd(half a, half b) { return a + b; }
ROCM_EP_INLINE half __hsub(half a, half b) { return a - b; }
ROCM_EP_INLINE half __hmul(half a, half b) { return a * b; }

#ifdef EMULATOR_WAVE_SIZE  // both vendors' compilers have these built in
#define ROCM_EP_VECTORS(name, T)                                              \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                          \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };                    \
  ROCM_EP_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }          \
  ROCM_EP_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
ROCM_EP_VECTORS(float, float)
ROCM_EP_VECTORS(int, int)
ROCM_EP_VECTORS(uint, unsigned)
#undef ROCM_EP_VECTORS
#endif

}  // namespace rocm_ep_custom
