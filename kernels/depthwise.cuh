// Convolution of each channel by itself, or of small groups, over channels-last data.
//
// The window is TAP_ROWS x TAPS: every spatial axis but the last is folded into the rows, and so are a group's
// channels. A Problem gives the sizes `lines`, `pixels` (to a line) and `vectors` (of WIDTH channels), and these hooks:
//   input_line(line, vector), input(state, tap row, position in the padded line)
//   weight_line(vector), weight(state, tap row, tap)
//   store_inputs(line, pixel, vector), store(inputs, line, pixel, vector, sums)
#pragma once
#include "pointwise.cuh"

namespace rocm_ep {

// A thread computes PIXELS outputs, DILATION apart so that their windows overlap, and loads each input and weight once.
// It holds a PIECE of the window's row at a time.
template <class Problem, int THREADS, int PIXELS, int PIECE>
struct Depthwise {
  using Index = typename Problem::Index;
  static constexpr int WIDTH = Problem::WIDTH, STRIDE = Problem::STRIDE, DILATION = Problem::DILATION;
  static constexpr int PIECES = Problem::TAPS / PIECE, REST = Problem::TAPS % PIECE;
  static constexpr int ROW_UNROLL = Problem::TAP_ROWS * ((PIXELS - 1) * STRIDE + Problem::TAPS) <= 32 ? Problem::TAP_ROWS : 1;
  static constexpr int LDS_BYTES = 0;

  template <int TAPS, class Input, class Weight>
  static ROCM_EP_INLINE void add_taps(Vec<float, WIDTH> (&sums)[PIXELS], int first_tap, Input input, Weight weight) {
    constexpr int SPAN = (PIXELS - 1) * STRIDE + TAPS;
    Vec<float, WIDTH> span[SPAN];
#pragma unroll
    for (int i = 0; i < SPAN; ++i) span[i] = input(first_tap + i);
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) {
      const Vec<float, WIDTH> factor = weight(first_tap + tap);
#pragma unroll
      for (int pixel = 0; pixel < PIXELS; ++pixel)
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) sums[pixel].at[c] = fmaf(span[pixel * STRIDE + tap].at[c], factor.at[c], sums[pixel].at[c]);
    }
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    const Index runs = ceil_div(p.pixels, PIXELS * DILATION) * DILATION;
    for_each_item<THREADS>(p.lines * runs * p.vectors, [&](Index item) {
      const Index vector = item % p.vectors, line = item / p.vectors / runs, run = item / p.vectors % runs;
      const Index first = run / DILATION * (PIXELS * DILATION) + run % DILATION;
      const auto input_line = p.input_line(line, vector);
      const auto weight_line = p.weight_line(vector);

      Vec<float, WIDTH> sums[PIXELS] = {};
#pragma unroll ROW_UNROLL
      for (int tap_row = 0; tap_row < Problem::TAP_ROWS; ++tap_row) {
        const auto input = [&](int step) { return p.input(input_line, tap_row, first * STRIDE + step * DILATION); };
        const auto weight = [&](int tap) { return p.weight(weight_line, tap_row, tap); };
#pragma unroll 1
        for (int piece = 0; piece < PIECES; ++piece) add_taps<PIECE>(sums, piece * PIECE, input, weight);
        if constexpr (REST > 0) add_taps<REST>(sums, PIECES * PIECE, input, weight);
      }
#pragma unroll
      for (int i = 0; i < PIXELS; ++i)
        if (const Index pixel = first + i * DILATION; pixel < p.pixels)
          p.store(p.store_inputs(line, pixel, vector), line, pixel, vector, sums[i]);
    });
  }
};

}  // namespace rocm_ep
