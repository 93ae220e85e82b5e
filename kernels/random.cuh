// Random numbers as a function of their position, so that no thread depends on another.
#pragma once
#include "types.cuh"

namespace rocm_ep {

// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
ROCM_EP_INLINE u64 scramble(u64 bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
  return bits ^ bits >> 31;
}

// Uniform over the multiples of 2^-BITS from 0 up to 1.
template <class Real>
ROCM_EP_INLINE Real random_fraction(u64 seed, u64 draw, u64 position) {
  constexpr int BITS = sizeof(Real) == 4 ? 24 : 53;
  constexpr u64 GOLDEN = 0x9e3779b97f4a7c15ull;
  const u64 stream = scramble(scramble(seed + GOLDEN) + draw * GOLDEN);
  return static_cast<Real>(scramble(stream + (position + 1) * GOLDEN) >> (64 - BITS)) / static_cast<Real>(1ull << BITS);
}

}  // namespace rocm_ep
