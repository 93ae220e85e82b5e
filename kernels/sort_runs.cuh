// Sorts runs of keys in LDS with a bitonic network, the largest first, and stores the first `kept` of each.
//
// A row of `length` keys is cut into `runs` runs of `padded`, a power of two. A block takes as many as fill its tile.
// A Problem gives those sizes and `rows`, and these hooks:
//   key(row, position)
//   store_inputs(row, place), store(inputs, row, place, key)
#pragma once
#include "types.cuh"

namespace rocm_ep {

template <class Problem, int THREADS>
struct SortRuns {
  using Index = typename Problem::Index;
  static constexpr int BITS = 3, HELD = 1 << BITS;  // a thread takes BITS stages between two trips to LDS
  static constexpr int TILE = THREADS * HELD;
  static constexpr int LDS_BYTES = (TILE + TILE / HELD) * sizeof(i64);
  static constexpr i64 PADDING = -0x7fffffffffffffff - 1;

  // The gaps spread a wave's accesses over the banks.
  static ROCM_EP_INLINE i64& at(int place) { return reinterpret_cast<i64*>(shared_memory)[place + (place >> BITS)]; }

  // The stages for `count` bits of a place, from bit `low` up. Places that have the bit `rising` sort the other way.
  static ROCM_EP_INLINE void exchange(int low, int count, int rising, int used) {
    const int thread = threadIdx.x, first = (thread >> low << (low + BITS)) | (thread & ((1 << low) - 1));
    if (first < used) {
      i64 keys[HELD];
#pragma unroll
      for (int i = 0; i < HELD; ++i) keys[i] = at(first | i << low);
#pragma unroll
      for (int bit = BITS - 1; bit >= 0; --bit) {
        if (bit >= count) continue;
#pragma unroll
        for (int i = 0; i < HELD; ++i) {
          if (i >> bit & 1) continue;
          const i64 a = keys[i], b = keys[i | 1 << bit];
          const bool swaps = (a < b) != (((first | i << low) & rising) != 0);
          keys[i] = swaps ? b : a;
          keys[i | 1 << bit] = swaps ? a : b;
        }
      }
#pragma unroll
      for (int i = 0; i < HELD; ++i) at(first | i << low) = keys[i];
    }
    __syncthreads();
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    const int levels = __popc(static_cast<u32>(p.padded - 1)), mask = p.padded - 1, in_a_tile = TILE >> levels;
    const Index all_runs = p.rows * p.runs;
    for (Index first = static_cast<Index>(blockIdx.x) * in_a_tile; first < all_runs; first += static_cast<Index>(gridDim.x) * in_a_tile) {
      const int own_runs = lesser<Index>(in_a_tile, all_runs - first);
      i64 keys[HELD];
#pragma unroll
      for (int i = 0; i < HELD; ++i) {
        const int place = threadIdx.x + i * THREADS;
        const Index run = first + lesser(place >> levels, own_runs - 1), position = run % p.runs * TILE + (place & mask);
        const i64 key = p.key(run / p.runs, lesser(position, p.length - 1));
        keys[i] = position < p.length ? key : PADDING;
      }
#pragma unroll
      for (int i = 0; i < HELD; ++i) at(threadIdx.x + i * THREADS) = keys[i];
      __syncthreads();
#pragma unroll 1
      for (int level = 1; level <= levels; ++level)
#pragma unroll 1
        for (int top = level; top > 0; top -= BITS)
          exchange(greater(top - BITS, 0), lesser(top, BITS), (1 << level) & mask, own_runs << levels);
#pragma unroll 1
      for (int item = threadIdx.x; item < own_runs * p.kept; item += THREADS) {
        const int own = item / static_cast<int>(p.kept), rank = item % static_cast<int>(p.kept);
        const Index row = (first + own) / p.runs, place = (first + own) % p.runs * p.kept + rank;
        p.store(p.store_inputs(row, place), row, place, {at((own << levels) + rank)});
      }
      __syncthreads();
    }
  }
};

}  // namespace rocm_ep
