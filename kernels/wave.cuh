// Combining a value over neighbouring threads.
#pragma once
#include "types.cuh"

namespace rocm_ep {

template <class T>
ROCM_EP_INLINE T shuffle_xor(T value, int distance) {
  if constexpr (sizeof(T) < sizeof(u32)) {
    return static_cast<T>(shuffle_xor<i32>(value, distance));
  } else {
    auto words = bit_cast<Vec<u32, sizeof(T) / sizeof(u32)>>(value);
#pragma unroll
    for (u32& word : words.at) word = exchange_word(word, distance);
    return bit_cast<T>(words);
  }
}

// Gives each of LANES consecutive threads their combined value. Every thread of the block must call it.
// A group wider than a wave must be the whole block, and needs LDS for one T a wave.
// `lanes`, a power of two, narrows the groups at run time.
template <int LANES, class T, class Combine>
ROCM_EP_INLINE T combine_over(T value, Combine combine, int lanes = LANES) {
#pragma unroll
  for (int distance = lesser(LANES, WAVE) / 2; distance > 0; distance /= 2)
    if (distance < lanes) value = combine(value, shuffle_xor(value, distance));
  if constexpr (LANES > WAVE) {
    if (lanes <= WAVE) return value;
    T* const partial = reinterpret_cast<T*>(shared_memory);
    if (threadIdx.x % WAVE == 0) partial[threadIdx.x / WAVE] = value;
    __syncthreads();
    value = partial[0];
#pragma unroll
    for (int wave = 1; wave < LANES / WAVE; ++wave) value = combine(value, partial[wave]);
    __syncthreads();
  }
  return value;
}

}  // namespace rocm_ep
