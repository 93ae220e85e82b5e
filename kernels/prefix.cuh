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

// A block walks each row, and a thread takes RUN neighbours of each step.
template <class Problem, class Reducer, int THREADS, int RUN>
struct PrefixByBlock {
  using Index = typename Problem::Index;
  using T = typename Reducer::State;
  static constexpr int WAVES = THREADS / WAVE;
  static constexpr int LDS_BYTES = WAVES * sizeof(T);

  // Gives `carry` combined with the totals of the threads before this one, and adds all the block's to `carry`.
  static ROCM_EP_INLINE T preceding(T total, T identity, T& carry) {
    T in_wave = identity;
#pragma unroll
    for (int distance = 1; distance < WAVE; distance *= 2) {
      const T other = shuffle_xor(total, distance);
      if (threadIdx.x & distance) in_wave = Reducer::combine(other, in_wave);
      total = Reducer::combine(total, other);
    }
    T* const wave_totals = reinterpret_cast<T*>(shared_memory);
    if (threadIdx.x % WAVE == 0) wave_totals[threadIdx.x / WAVE] = total;
    __syncthreads();
    T before = carry;
#pragma unroll
    for (int wave = 0; wave < WAVES; ++wave) {
      if (wave == threadIdx.x / WAVE) before = carry;
      carry = Reducer::combine(carry, wave_totals[wave]);
    }
    __syncthreads();
    return Reducer::combine(before, in_wave);
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    for (Index row = blockIdx.x; row < p.rows; row += gridDim.x) {
      T carry = p.identity();
#pragma unroll 1
      for (Index step = 0; step < p.length; step += THREADS * RUN) {
        const Index first = step + threadIdx.x * RUN;
        T totals[RUN], total = p.identity();
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
          if (first + i < p.length) total = Reducer::combine(total, p.value(row, first + i));
          totals[i] = total;
        }
        const T before = preceding(total, p.identity(), carry);
#pragma unroll
        for (int i = 0; i < RUN; ++i)
          if (first + i < p.length)
            p.store(p.store_inputs(row, first + i), row, first + i, {Reducer::combine(before, totals[i])});
      }
    }
  }
};

}  // namespace rocm_ep
