// Sums down the columns of a GEMM's tile, of what its epilogue stores. They spare a GroupNorm one pass over memory.
//
// With this, the hook `store` gives its values back, and the Problem also has:
//   tally_inputs(row of tiles, vector), tally(inputs, row of tiles, vector, sums)
// For each of four columns, `sums` has the total of its distances from the tile's first row, and of their squares.
#pragma once
#include "wave.cuh"

namespace rocm_ep {

// LANES neighbouring threads share the rows of four columns.
template <int COLUMNS, int THREADS>
struct ColumnTally {
  static constexpr int WIDTH = 4, LANES = THREADS * WIDTH / COLUMNS;
  using Totals = Vec<float, 2 * WIDTH>;
  Vec<float, WIDTH> pivot;
  Totals totals = {};

  // `values` are in LDS. Of their ROWS rows, only `rows` need exist.
  template <int ROWS, int STRIDE, class Index>
  ROCM_EP_INLINE void add(const float* values, Index rows, bool is_first) {
    static_assert(LANES <= WAVE && ROWS % LANES == 0);
    values += threadIdx.x / LANES * WIDTH;
    if (is_first) pivot = load<WIDTH>(values);
#pragma unroll 4
    for (int row = threadIdx.x % LANES; row < lesser<Index>(rows, ROWS); row += LANES) {
      const Vec<float, WIDTH> own = load<WIDTH>(values + row * STRIDE);
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) {
        const float distance = own.at[i] - pivot.at[i];
        totals.at[2 * i] += distance;
        totals.at[2 * i + 1] += distance * distance;
      }
    }
  }

  template <class Problem, class Index>
  ROCM_EP_INLINE void finish(const Problem& p, Index tile_row, Index left) {
#pragma unroll
    for (float& total : totals.at) total = combine_over<LANES>(total, [](float a, float b) { return a + b; });
    const Index vector = left / WIDTH + threadIdx.x / LANES;
    if (threadIdx.x % LANES == 0 && vector * WIDTH < p.columns) p.tally(p.tally_inputs(tile_row, vector), tile_row, vector, totals);
  }
};

}  // namespace rocm_ep
