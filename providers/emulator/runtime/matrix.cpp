// The layouts are those that AMD's Matrix Instruction Calculator prints for CDNA3, RDNA3 and RDNA4, for D = A B + C.
// Lane l holds part of row l % 16 of A, and of column l % 16 of B, C and D. With g = l / 16, its element e is:
//
//                          k in A and B                  row of C and D
//   MFMA 16x16x16 f16      4 g + e                       4 g + e
//   MFMA 16x16x4 f32       g                             4 g + e
//   gfx11 WMMA, wave 32    e                             2 e + g
//   gfx12 WMMA, wave 32    8 (e / 4) + 4 g + e % 4       8 g + e
//
// No standard library here: the linker could give the other build this one's copy of an inline function.
#include "matrix.h"

#ifdef EMULATOR_MATRIX_AVX2
#include <immintrin.h>
#endif

namespace emulator {
namespace {

using Half = unsigned short;  // the bits of one
typedef Half Half4 __attribute__((vector_size(8)));
typedef Half Half8 __attribute__((vector_size(16)));
typedef float Float4 __attribute__((vector_size(16)));
typedef float Float8 __attribute__((vector_size(32), aligned(16)));

struct Half16 {
  Half8 low, high;
};

// Sixteen rows of A, or sixteen columns of B, along k.
using HalfTile = Half8[16][2];

// A column of A, C or D. The order of its rows is that of D's registers.
struct alignas(32) Column {
  Float8 low, high;
};

template <class Input, class Accumulator>
MatrixOperands<Input, Accumulator>& operands(void* lane) {
  return *static_cast<MatrixOperands<Input, Accumulator>*>(lane);
}

inline void widen(Half8 halves, Float8& floats) {
#if defined(EMULATOR_MATRIX_AVX2)
  floats = _mm256_cvtph_ps(reinterpret_cast<__m128i>(halves));
#else
  for (int i = 0; i < 8; ++i) {
    const unsigned sign = (halves[i] & 0x8000u) << 16, magnitude = (halves[i] & 0x7fffu) << 13;
    const float finite = __builtin_bit_cast(float, sign | magnitude) * 0x1p112f;  // the exponents' biases differ by 112
    floats[i] = magnitude < (0x7c00u << 13) ? finite : __builtin_bit_cast(float, sign | magnitude | 0x7f800000u);
  }
#endif
}

inline void accumulate(Float8& sum, const Float8& column, float factor) {
#if defined(EMULATOR_MATRIX_AVX2)
  sum = _mm256_fmadd_ps(column, _mm256_set1_ps(factor), sum);
#else
  sum += column * factor;
#endif
}

// Three rounds of interleaving transpose an 8x8 matrix.
inline void transpose(Half8 (&rows)[8]) {
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Half8 mixed[8];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) rows[i] = mixed[i];
  }
}

// Adds A B to the accumulators where they lie. Lane 16 g + j holds the g-th part of column j.
template <int Depth, int LanesPerColumn, class FactorOf>
inline void update(void* const* lanes, const Column (&a)[Depth], FactorOf b) {
  constexpr int kTogether = 4;  // columns at a time, to hide the latency of an FMA
  for (int first = 0; first < 16; first += kTogether) {
    Float8 sums[kTogether][2];
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kTogether; ++i) {
      void* const* holders = lanes + first + i / 2 + 8 * LanesPerColumn * (i % 2);
      if constexpr (LanesPerColumn == 2) {
        sums[i / 2][i % 2] = *static_cast<Float8*>(holders[0]);
      } else {
        sums[i / 2][i % 2] = __builtin_shufflevector(*static_cast<Float4*>(holders[0]),
                                                     *static_cast<Float4*>(holders[16]), 0, 1, 2, 3, 4, 5, 6, 7);
      }
    }
#pragma GCC unroll 4
    for (int k = 0; k < Depth; ++k) {
#pragma GCC unroll 4
      for (int j = 0; j < kTogether; ++j) {
        const float factor = b(k, first + j);
        accumulate(sums[j][0], a[k].low, factor);
        accumulate(sums[j][1], a[k].high, factor);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kTogether; ++i) {
      void* const* holders = lanes + first + i / 2 + 8 * LanesPerColumn * (i % 2);
      const Float8& sum = sums[i / 2][i % 2];
      if constexpr (LanesPerColumn == 2) {
        *static_cast<Float8*>(holders[0]) = sum;
      } else {
        *static_cast<Float4*>(holders[0]) = __builtin_shufflevector(sum, sum, 0, 1, 2, 3);
        *static_cast<Float4*>(holders[16]) = __builtin_shufflevector(sum, sum, 4, 5, 6, 7);
      }
    }
  }
}

template <int LanesPerColumn>
inline void update_from_halves(void* const* lanes, const HalfTile& a, const HalfTile& b) {
  Column columns[16];
  for (int part = 0; part < 4; ++part) {
    const int row_half = part / 2, k_half = part % 2;
    Half8 square[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) square[i] = a[8 * row_half + i][k_half];
    transpose(square);
#pragma GCC unroll 8
    for (int k = 0; k < 8; ++k) {
      Column& column = columns[8 * k_half + k];
      widen(square[k], row_half ? column.high : column.low);
    }
  }
  alignas(32) Float8 factors[16][2];
  for (int j = 0; j < 16; ++j) {
    widen(b[j][0], factors[j][0]);
    widen(b[j][1], factors[j][1]);
  }
  update<16, LanesPerColumn>(lanes, columns,
                             [&](int k, int j) { return reinterpret_cast<const float*>(factors)[16 * j + k]; });
}

inline Half8 concatenate(Half4 low, Half4 high) { return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7); }

void flush_subnormals(HalfTile& tile) {
  for (auto& row : tile) {
    for (Half8& halves : row) halves &= reinterpret_cast<Half8>((halves & 0x7c00) != 0) | 0x8000;
  }
}

void mfma_half(void* const* lanes, bool flush) {
  HalfTile a, b;
  for (int i = 0; i < 16; ++i) {
    for (int k_half = 0; k_half < 2; ++k_half) {
      const auto& low = operands<Half4, Float4>(lanes[32 * k_half + i]);
      const auto& high = operands<Half4, Float4>(lanes[32 * k_half + 16 + i]);
      a[i][k_half] = concatenate(low.a, high.a);
      b[i][k_half] = concatenate(low.b, high.b);
    }
  }
  if (flush) {
    flush_subnormals(a);
    flush_subnormals(b);
  }
  update_from_halves<4>(lanes, a, b);
}

void mfma_float(void* const* lanes) {
  const auto a = [&](int lane) { return operands<float, Float4>(lanes[lane]).a; };
  const auto gather = [&](int first, Float8& rows) {
    rows = Float8{a(first),     a(first + 1), a(first + 2), a(first + 3),
                  a(first + 4), a(first + 5), a(first + 6), a(first + 7)};
  };
  Column columns[4];
  for (int k = 0; k < 4; ++k) {
    gather(16 * k, columns[k].low);
    gather(16 * k + 8, columns[k].high);
  }
  update<4, 4>(lanes, columns, [&](int k, int j) { return operands<float, Float4>(lanes[16 * k + j]).b; });
}

struct Accumulator8 {
  float values[8];
};

bool wmma_gfx11(void* const* lanes) {
  HalfTile a, b;
  Half8 difference = {};
  for (int i = 0; i < 16; ++i) {
    const auto& lane = operands<Half16, Accumulator8>(lanes[i]);
    const auto& twin = operands<Half16, Accumulator8>(lanes[16 + i]);
    difference |= (lane.a.low ^ twin.a.low) | (lane.a.high ^ twin.a.high);
    difference |= (lane.b.low ^ twin.b.low) | (lane.b.high ^ twin.b.high);
    const int position = 8 * (i % 2) + i / 2;  // the even rows go to the first half-wave
    a[position][0] = lane.a.low;
    a[position][1] = lane.a.high;
    b[i][0] = lane.b.low;
    b[i][1] = lane.b.high;
  }
  if (__builtin_bit_cast(__uint128_t, difference)) return false;
  update_from_halves<2>(lanes, a, b);
  return true;
}

void wmma_gfx12(void* const* lanes) {
  const auto interleave = [](Half8 first, Half8 second, Half8 (&along_k)[2]) {
    along_k[0] = __builtin_shufflevector(first, second, 0, 1, 2, 3, 8, 9, 10, 11);
    along_k[1] = __builtin_shufflevector(first, second, 4, 5, 6, 7, 12, 13, 14, 15);
  };
  HalfTile a, b;
  for (int i = 0; i < 16; ++i) {
    const auto& first = operands<Half8, Accumulator8>(lanes[i]);
    const auto& second = operands<Half8, Accumulator8>(lanes[16 + i]);
    interleave(first.a, second.a, a[i]);
    interleave(first.b, second.b, b[i]);
  }
  update_from_halves<2>(lanes, a, b);
}

}  // namespace

#ifdef EMULATOR_MATRIX_AVX2
bool multiply_avx2(Operation operation, void* const* lanes, bool flush_half_subnormals) {
#else
bool multiply_portable(Operation operation, void* const* lanes, bool flush_half_subnormals) {
#endif
  if (operation == kWmmaHalfGfx11) return wmma_gfx11(lanes);
  if (operation == kWmmaHalfGfx12) wmma_gfx12(lanes);
  if (operation == kMfmaHalf) mfma_half(lanes, flush_half_subnormals);
  if (operation == kMfmaFloat) mfma_float(lanes);
  return true;
}

}  // namespace emulator
