// Decoding weights of 4 or 8 bits, two at a time.
//
// A code that is written into the fraction of 1024 makes the float16 1024 + code. Subtracting 1024 + zero point is exact.
//
// A `Piece` is what a hook has loaded of one column: LENGTH consecutive codes of CODE_BITS each, which share a scale.
//   codes()     the bytes, with the first code in the lowest bits
//   scale()     a float16 or a float
//   zero()      the zero point, an integer
//   shift()     if it is SHIFTED: a float that is added to each code, for a zero point that is no integer
#pragma once
#include "convert.cuh"

namespace rocm_ep {

using Pairs = Vec<u32, 4>;  // eight float16 values

// The last bit of 64 is worth a sixteenth, so the upper code of a byte needs no shift.
constexpr u32 HALF_1024 = 0x6400, HALF_64 = 0x5400, HALF_SIGN = 0x8000, BOTH = 0x10001;

template <class Piece>
ROCM_EP_INLINE u32 word_of(const Piece& piece, int i) {
  return piece.codes().bits.words[i];
}
template <class Piece>
ROCM_EP_INLINE u32 zero_of(const Piece& piece) {
  return piece.zero().vector().at[0];
}
template <class Piece>
ROCM_EP_INLINE float scale_of(const Piece& piece) {
  return widen(piece.scale().vector().at[0]);
}

// The `i`-th eight codes, less the zero point.
template <class Piece>
ROCM_EP_INLINE Pairs centred_in_order(const Piece& piece, int i) {
  Pairs pairs;
#pragma unroll
  for (u32 k = 0; k < 4; ++k) {
    if constexpr (Piece::CODE_BITS == 4) {
      constexpr u32 BASES = HALF_64 << 16 | HALF_1024;
      const u32 twice = permute_bytes(0, word_of(piece, i), {k, 4, k, 4});
      pairs.at[k] = add_pairs(masked_onto(twice, 0x00f0000f, BASES), (BASES | HALF_SIGN * BOTH) + zero_of(piece) * 0x100001);
    } else {
      const u32 raised = permute_bytes(HALF_1024, word_of(piece, 2 * i + k / 2), {k % 2 * 2, 5, k % 2 * 2 + 1, 5});
      pairs.at[k] = add_pairs(raised, ((HALF_1024 | HALF_SIGN) + zero_of(piece)) * BOTH);
    }
  }
  return pairs;
}

// The same in whichever order is cheapest. Of four bits, that pairs each of the first four codes with one of the last.
template <class Piece>
ROCM_EP_INLINE Pairs centred(const Piece& piece, int i) {
  if constexpr (Piece::CODE_BITS == 4) {
    Pairs pairs;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const u32 base = k % 2 ? HALF_64 : HALF_1024, unit = k % 2 ? 16 * BOTH : BOTH;
      const u32 raised = masked_onto(word_of(piece, i) >> k / 2 * 8, 15 * unit, base * BOTH);
      pairs.at[k] = add_pairs(raised, (base | HALF_SIGN) * BOTH + zero_of(piece) * unit);
    }
    return pairs;
  } else {
    return centred_in_order(piece, i);
  }
}

// Eight values in the order of `centred`.
template <int CODE_BITS, class T>
ROCM_EP_INLINE Vec<T, 8> as_centred(const Vec<T, 8>& values) {
  Vec<T, 8> result;
#pragma unroll
  for (int k = 0; k < 8; ++k) result.at[k] = values.at[CODE_BITS == 4 ? k / 2 + k % 2 * 4 : k];
  return result;
}

// Whether a multiplication in float16 gives the weights, as they would be rounded from float32.
template <class Piece>
constexpr bool SCALES_IN_PAIRS = sizeof(Piece().scale()) == sizeof(f16) && !Piece::SHIFTED;

template <class Piece>
ROCM_EP_INLINE Pairs scaled(Pairs pairs, const Piece& piece) {
#pragma unroll
  for (u32& pair : pairs.at) pair = multiply_pairs(pair, piece.scale().bits.word * BOTH);
  return pairs;
}

// The `i`-th chunk of the weights. Each is rounded once.
template <class T, class Piece>
ROCM_EP_INLINE Bits<sizeof(Chunk)> decoded(const Piece& piece, int i) {
  constexpr int LENGTH = CHUNK_LENGTH<T>;
  const Pairs pairs = centred_in_order(piece, i * LENGTH / 8);
  if constexpr (sizeof(T) == sizeof(f16) && SCALES_IN_PAIRS<Piece>) {
    return bit_cast<Bits<sizeof(Chunk)>>(scaled(pairs, piece));
  } else {
    Vec<T, LENGTH> weights;
#pragma unroll
    for (int k = 0; k < LENGTH; ++k) {
      float steps = widen(bit_cast<Vec<f16, 8>>(pairs).at[i * LENGTH % 8 + k]);
      if constexpr (Piece::SHIFTED) steps += piece.shift().vector().at[0];
      weights.at[k] = narrow<T>(steps * scale_of(piece));
    }
    return bit_cast<Bits<sizeof(Chunk)>>(weights);
  }
}

}  // namespace rocm_ep
