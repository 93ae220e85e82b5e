// Greedy suppression. A block takes a row, and goes through its candidates THREADS at a time.
//
// A Problem gives the sizes `rows`, `candidates` and `limit`, the array `kept` (rows x limit), and these hooks:
//   eligible(row, candidate)                no candidate after one that is not eligible is
//   suppresses(row, earlier, candidate)
#pragma once
#include "wave.cuh"

namespace rocm_ep {

template <class Problem, int THREADS>
struct Suppress {
  using Index = typename Problem::Index;
  static constexpr int LDS_BYTES = THREADS / WAVE * sizeof(i32);

  static ROCM_EP_INLINE void run(const Problem& p) {
    for (Index row = blockIdx.x; row < p.rows; row += gridDim.x) {
      volatile i64* const kept = p.kept + row * p.limit;
      Index count = 0;
#pragma unroll 1
      for (Index first = 0; first < p.candidates && count < p.limit && p.eligible(row, first); first += THREADS) {
        const Index candidate = first + threadIdx.x;
        bool alive = candidate < p.candidates && p.eligible(row, candidate);
#pragma unroll 1
        for (Index i = 0; alive && i < count; ++i) alive = !p.suppresses(row, static_cast<Index>(kept[i]), candidate);
        // The first one alive is kept, and may suppress the others.
        while (count < p.limit) {
          const i32 winner =
              combine_over<THREADS>(alive ? i32(threadIdx.x) : THREADS, [](i32 a, i32 b) { return lesser(a, b); });
          if (winner == THREADS) break;
          if (winner == threadIdx.x) kept[count] = candidate;
          ++count;
          alive = alive && winner != threadIdx.x && !p.suppresses(row, first + winner, candidate);
        }
      }
      for (Index i = count + threadIdx.x; i < p.limit; i += THREADS) kept[i] = -1;
    }
  }
};

}  // namespace rocm_ep
