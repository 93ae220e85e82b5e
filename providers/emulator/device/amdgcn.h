// The __builtin_amdgcn_* functions, each only on the architectures that have it.
#pragma once

namespace emulator {

typedef _Float16 Half2 __attribute__((vector_size(4)));
typedef _Float16 Half4 __attribute__((vector_size(8)));
typedef _Float16 Half8 __attribute__((vector_size(16)));
typedef _Float16 Half16 __attribute__((vector_size(32)));
typedef float Float2 __attribute__((vector_size(8)));
typedef float Float4 __attribute__((vector_size(16)));
typedef float Float8 __attribute__((vector_size(32)));

EMULATOR_INLINE Float4 widen_pair(Half2 pair) {
#if defined(__F16C__) && !defined(__clang__)  // GCC would convert each by itself
  typedef int Int4 __attribute__((vector_size(16)));
  typedef short Short8 __attribute__((vector_size(16)));
  return __builtin_ia32_vcvtph2ps((Short8)Int4{(int)pair});
#else
  return Float4{float(pair[0]), float(pair[1])};
#endif
}

// Fails the launch.
EMULATOR_INLINE void refuse(const char* feature, EMULATOR_CALLER) {
  wait(kUnsupported, const_cast<char*>(feature), file, line);
}

template <class Input, class Accumulator>
EMULATOR_INLINE Accumulator multiply(Operation operation, Input a, Input b, Accumulator c, const char* file,
                                     unsigned line) {
  MatrixOperands<Input, Accumulator> operands{c, a, b};
  wait(operation, &operands, file, line);
  return operands.accumulator;
}

}  // namespace emulator

// Lanes do not run in lockstep here, so this is where they catch up with each other.
EMULATOR_INLINE void __builtin_amdgcn_wave_barrier(EMULATOR_CALLER) {
  emulator::wait(emulator::kWaveBarrier, nullptr, file, line);
}

EMULATOR_INLINE void __builtin_amdgcn_s_barrier(EMULATOR_CALLER) {
  emulator::wait(emulator::kBarrier, nullptr, file, line);
}

// Takes and gives an int, as in ROCm 6.
EMULATOR_INLINE int __builtin_amdgcn_readfirstlane(int value, EMULATOR_CALLER) {
  emulator::Exchange exchange{static_cast<unsigned>(value), 0, 0};
  emulator::wait(emulator::kReadFirstLane, &exchange, file, line);
  return static_cast<int>(exchange.result);
}

#define __builtin_amdgcn_fence(order, scope, ...) __atomic_thread_fence(order)
EMULATOR_INLINE void __builtin_amdgcn_sched_barrier(int) {}
EMULATOR_INLINE void __builtin_amdgcn_s_sleep(int) {}
EMULATOR_INLINE void __builtin_amdgcn_s_setprio(short) {}
EMULATOR_INLINE float __builtin_amdgcn_rcpf(float x) { return 1.0f / x; }
EMULATOR_INLINE float __builtin_amdgcn_rsqf(float x) { return 1.0f / __builtin_sqrtf(x); }
EMULATOR_INLINE float __builtin_amdgcn_sqrtf(float x) { return __builtin_sqrtf(x); }
EMULATOR_INLINE float __builtin_amdgcn_exp2f(float x) { return __builtin_exp2f(x); }
EMULATOR_INLINE float __builtin_amdgcn_logf(float x) { return __builtin_log2f(x); }

// Each byte of the selector picks one of the eight, of which `low` has the first four.
EMULATOR_INLINE unsigned __builtin_amdgcn_perm(unsigned high, unsigned low, unsigned selector, EMULATOR_CALLER) {
  if (selector & 0xf8f8f8f8) emulator::refuse("v_perm_b32 with a constant or a sign", file, line);
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  unsigned result = 0;
  for (int shift = 0; shift < 32; shift += 8) result |= (bytes >> 8 * (selector >> shift & 7) & 0xff) << shift;
  return result;
}

#ifdef EMULATOR_HAS_DOT
EMULATOR_INLINE float __builtin_amdgcn_fdot2(emulator::Half2 a, emulator::Half2 b, float c, bool clamp) {
  if (clamp) emulator::refuse("fdot2 with clamping");
  const emulator::Float4 products = emulator::widen_pair(a) * emulator::widen_pair(b);  // exact
  return c + (products[0] + products[1]);
}
#endif

#ifdef EMULATOR_HAS_MFMA
EMULATOR_INLINE emulator::Float4 __builtin_amdgcn_mfma_f32_16x16x16f16(emulator::Half4 a, emulator::Half4 b,
                                                                       emulator::Float4 c, int cbsz, int abid, int blgp,
                                                                       EMULATOR_CALLER) {
  if (cbsz | abid | blgp) emulator::refuse("MFMA with broadcast modifiers");
  return emulator::multiply(emulator::kMfmaHalf, a, b, c, file, line);
}

EMULATOR_INLINE emulator::Float4 __builtin_amdgcn_mfma_f32_16x16x4f32(float a, float b, emulator::Float4 c, int cbsz,
                                                                      int abid, int blgp, EMULATOR_CALLER) {
  if (cbsz | abid | blgp) emulator::refuse("MFMA with broadcast modifiers");
  return emulator::multiply(emulator::kMfmaFloat, a, b, c, file, line);
}
#endif

#ifdef EMULATOR_HAS_XF32
// Both operands lay out K alike, so its order makes no difference.
EMULATOR_INLINE emulator::Float4 __builtin_amdgcn_mfma_f32_16x16x8_xf32(emulator::Float2 a, emulator::Float2 b,
                                                                        emulator::Float4 c, int cbsz, int abid, int blgp,
                                                                        EMULATOR_CALLER) {
  const auto cut = [](float x) { return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, x) & 0xffffe000); };
  for (int k = 0; k < 2; ++k) c = __builtin_amdgcn_mfma_f32_16x16x4f32(cut(a[k]), cut(b[k]), c, cbsz, abid, blgp, file, line);
  return c;
}
#endif

#ifdef EMULATOR_HAS_WMMA_GFX11
EMULATOR_INLINE emulator::Float8 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(emulator::Half16 a, emulator::Half16 b,
                                                                            emulator::Float8 c, EMULATOR_CALLER) {
  return emulator::multiply(emulator::kWmmaHalfGfx11, a, b, c, file, line);
}
#endif

#ifdef EMULATOR_HAS_WMMA_GFX12
EMULATOR_INLINE emulator::Float8 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(emulator::Half8 a, emulator::Half8 b,
                                                                                  emulator::Float8 c,
                                                                                  EMULATOR_CALLER) {
  return emulator::multiply(emulator::kWmmaHalfGfx12, a, b, c, file, line);
}
#endif
