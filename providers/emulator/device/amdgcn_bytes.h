// The __builtin_amdgcn_* functions that multiply bytes. Their sums wrap round.
//
// The layouts are those that AMD's Matrix Instruction Calculator prints for CDNA2, CDNA3, RDNA3 and RDNA4.
// Lane l holds part of row l % 16 of A, and of column l % 16 of B, C and D. With g = l / 16, its element e is:
//
//                          k in A and B     row of C and D
//   MFMA 16x16x16 i8       4 g + e          4 g + e
//   MFMA 16x16x32 i8       8 g + e          4 g + e
//   gfx11 WMMA, wave 32    e                2 e + g
//   gfx12 WMMA, wave 32    8 g + e          8 g + e
#pragma once

namespace emulator {

typedef int Int2 __attribute__((vector_size(8)));
typedef int Int4 __attribute__((vector_size(16)));
typedef int Int8 __attribute__((vector_size(32)));

EMULATOR_INLINE int byte_value(unsigned char byte, bool is_signed) {
  return is_signed ? static_cast<signed char>(byte) : byte;
}

EMULATOR_INLINE int dot_of_four(bool a_is_signed, int a, bool b_is_signed, int b, int c, bool clamp) {
  if (clamp) refuse("a dot product with clamping");
  unsigned sum = c;
  for (int shift = 0; shift < 32; shift += 8) sum += byte_value(a >> shift, a_is_signed) * byte_value(b >> shift, b_is_signed);
  return sum;
}

// The wave writes A and B out on its first lane's stack, and then each lane works out its own part of D.
template <int Depth, bool AlternateRows, class Input, class Accumulator>
Accumulator multiply_bytes(bool a_is_signed, Input a, bool b_is_signed, Input b, Accumulator c, const char* file,
                           unsigned line) {
  constexpr int kSlice = sizeof(Input), kSums = sizeof(Accumulator) / sizeof(int);
  struct Matrices {
    short a[16][Depth], b[16][Depth];
  } own;
  Exchange address{reinterpret_cast<unsigned long long>(&own), 0, 0};
  wait(kReadFirstLane, &address, file, line);
  Matrices& wave = *reinterpret_cast<Matrices*>(address.result);

  const int column = __lane_id() % 16, group = __lane_id() / 16, first_k = kSlice * group % Depth;
  const bool repeats = kSlice * group >= Depth;
  const auto for_own_elements = [&](auto visit) {
    for (int e = 0; e < kSlice; ++e) {
      visit(wave.a[column][first_k + e], byte_value(reinterpret_cast<const unsigned char*>(&a)[e], a_is_signed));
      visit(wave.b[column][first_k + e], byte_value(reinterpret_cast<const unsigned char*>(&b)[e], b_is_signed));
    }
  };
  if (!repeats) for_own_elements([](short& element, int value) { element = value; });
  if (vote(kBallot, true, file, line) != ~0ull >> (64 - warpSize)) {
    refuse("a matrix instruction that only part of a wave runs", file, line);
  }
  bool differs = false;
  if (repeats) for_own_elements([&](short element, int value) { differs |= element != value; });

  for (int e = 0; e < kSums; ++e) {
    const short* const row = wave.a[AlternateRows ? 2 * e + group : kSums * group + e];
    unsigned sum = c[e];
    for (int k = 0; k < Depth; ++k) sum += row[k] * wave.b[column][k];
    c[e] = sum;
  }
  // This wait also keeps the first lane's stack alive until all have read it.
  if (vote(kBallot, differs, file, line)) refuse("WMMA on gfx11 with other A or B in each half-wave", file, line);
  return c;
}

}  // namespace emulator

#ifdef EMULATOR_HAS_SIGNED_DOT4
EMULATOR_INLINE int __builtin_amdgcn_sdot4(int a, int b, int c, bool clamp) {
  return emulator::dot_of_four(true, a, true, b, c, clamp);
}
#endif

#ifdef EMULATOR_HAS_MIXED_DOT4
EMULATOR_INLINE int __builtin_amdgcn_sudot4(bool a_is_signed, int a, bool b_is_signed, int b, int c, bool clamp) {
  return emulator::dot_of_four(a_is_signed, a, b_is_signed, b, c, clamp);
}
#endif

#ifdef EMULATOR_HAS_MFMA_BYTES_16
EMULATOR_INLINE emulator::Int4 __builtin_amdgcn_mfma_i32_16x16x16i8(int a, int b, emulator::Int4 c, int cbsz, int abid,
                                                                    int blgp, EMULATOR_CALLER) {
  if (cbsz | abid | blgp) emulator::refuse("MFMA with broadcast modifiers");
  return emulator::multiply_bytes<16, false>(true, a, true, b, c, file, line);
}
#endif

#ifdef EMULATOR_HAS_MFMA_BYTES_32
EMULATOR_INLINE emulator::Int4 __builtin_amdgcn_mfma_i32_16x16x32_i8(long a, long b, emulator::Int4 c, int cbsz,
                                                                     int abid, int blgp, EMULATOR_CALLER) {
  if (cbsz | abid | blgp) emulator::refuse("MFMA with broadcast modifiers");
  return emulator::multiply_bytes<32, false>(true, a, true, b, c, file, line);
}
#endif

#ifdef EMULATOR_HAS_WMMA_GFX11
EMULATOR_INLINE emulator::Int8 __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(bool a_is_signed, emulator::Int4 a,
                                                                          bool b_is_signed, emulator::Int4 b,
                                                                          emulator::Int8 c, bool clamp,
                                                                          EMULATOR_CALLER) {
  if (clamp) emulator::refuse("WMMA with clamping");
  return emulator::multiply_bytes<16, true>(a_is_signed, a, b_is_signed, b, c, file, line);
}
#endif

#ifdef EMULATOR_HAS_WMMA_GFX12
EMULATOR_INLINE emulator::Int8 __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(bool a_is_signed, emulator::Int2 a,
                                                                                bool b_is_signed, emulator::Int2 b,
                                                                                emulator::Int8 c, bool clamp,
                                                                                EMULATOR_CALLER) {
  if (clamp) emulator::refuse("WMMA with clamping");
  return emulator::multiply_bytes<16, false>(a_is_signed, a, b_is_signed, b, c, file, line);
}
#endif
