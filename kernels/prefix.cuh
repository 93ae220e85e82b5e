// Running sums and products.
//
// A Problem gives the sizes `rows` and `length`, identity(), and these hooks:
//   value(row, position)
//   store_inputs(row, position), store(inputs, row, position, total)
#pragma once
#include "pointwise.cuh"
#include "reduce.cuh"

namespace rocm_ep {

// For rows that are short, or that lie side by side: a thread walks each.
template <class Problem, class Reducer, int THREADS>
struct PrefixByThread {
  using Index = typename Problem::Index;
  static constexpr int LDS_BYTES = 0;

  static ROCM_EP_INLINE void run(const Problem& p) {
    for_each_item<THREADS>(p.rows, [&](Index row) {
      typename Reducer::State total = p.identity();
#pragma unroll 2
      for (Index position = 0; position < p.length; ++position) {
        total = Reducer::combine(total, p.value(row, position));
        p.store(p.store_inputs(row, position), row, position, {total});
      }
    });
  }
};

// The Problem's `sharing` threads walk each row: a power of two up to a wave, or the block. Each takes RUN neighbours.
template <class Problem, class Reducer, int THREADS, int RUN>
struct PrefixByBlock {
  using Index = typename Problem::Index;
  using T = typename Reducer::State;
  static constexpr int WAVES = THREADS / WAVE;
  static constexpr int LDS_BYTES = WAVES * sizeof(T);

  // Gives `carry` combined with the totals of the earlier of `lanes` threads, and adds them all to `carry`.
  static ROCM_EP_INLINE T preceding(T total, T identity, T& carry, int lanes = THREADS) {
    T in_wave = identity;
#pragma unroll
    for (int distance = 1; distance < WAVE; distance *= 2) {
      if (distance >= lanes) continue;
      const T other = shuffle_xor(total, distance);
      if (threadIdx.x & distance) in_wave = Reducer::combine(other, in_wave);
      total = Reducer::combine(total, other);
    }
    T before = carry;
    if (lanes <= WAVE) {
      carry = Reducer::combine(carry, total);
      return Reducer::combine(before, in_wave);
    }
    T* const wave_totals = reinterpret_cast<T*>(shared_memory);
    if (threadIdx.x % WAVE == 0) wave_totals[threadIdx.x / WAVE] = total;
    __syncthreads();
#pragma unroll
    for (int wave = 0; wave < WAVES; ++wave) {
      if (wave == threadIdx.x / WAVE) before = carry;
      carry = Reducer::combine(carry, wave_totals[wave]);
    }
    __syncthreads();
    return Reducer::combine(before, in_wave);
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    const int lanes = p.sharing, rows = THREADS / lanes;
    for (Index top = static_cast<Index>(blockIdx.x) * rows; top < p.rows; top += static_cast<Index>(gridDim.x) * rows) {
      const Index row = top + threadIdx.x / lanes, length = row < p.rows ? p.length : 0;
      T carry = p.identity();
#pragma unroll 1
      for (Index step = 0; step < p.length; step += lanes * RUN) {
        const Index first = step + (threadIdx.x & (lanes - 1)) * RUN;
        T totals[RUN], total = p.identity();
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
          if (first + i < length) total = Reducer::combine(total, p.value(row, first + i));
          totals[i] = total;
        }
        const T before = preceding(total, p.identity(), carry, lanes);
#pragma unroll
        for (int i = 0; i < RUN; ++i)
          if (first + i < length)
            p.store(p.store_inputs(row, first + i), row, first + i, {Reducer::combine(before, totals[i])});
      }
    }
  }
};

}  // namespace rocm_ep
