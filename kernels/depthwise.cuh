// Convolution of each channel by itself, over channels-last data.
//
// The window is TAP_ROWS x TAPS: every spatial axis but the last is folded into the rows. A Problem gives the
// sizes `lines`, `pixels` (to a line) and `vectors` (of WIDTH channels), and these hooks:
//   input_line(line, vector), input(state, tap row, position in the padded line)
//   weight_line(vector), weight(state, tap row, tap)
//   store_inputs(line, pixel, vector), store(inputs, line, pixel, vector, sums)
#pragma once
#include "pointwise.cuh"

namespace rocm_ep {

// A thread computes PIXELS neighbours, whose windows overlap, so it loads each input and weight once.
template <class Problem, int THREADS, int PIXELS>
struct Depthwise {
  using Index = typename Problem::Index;
  static constexpr int WIDTH = Problem::WIDTH;
  static constexpr int SPAN = (PIXELS - 1) * Problem::STRIDE + Problem::TAPS;
  static constexpr int ROW_UNROLL = Problem::TAP_ROWS * SPAN <= 32 ? Problem::TAP_ROWS : 1;
  static constexpr int LDS_BYTES = 0;

  static ROCM_EP_INLINE void run(const Problem& p) {
    const Index runs = ceil_div(p.pixels, PIXELS);
    for_each_item<THREADS>(p.lines * runs * p.vectors, [&](Index item) {
      const Index vector = item % p.vectors, run = item / p.vectors;
      const Index line = run / runs, first = run % runs * PIXELS;
      const auto input_line = p.input_line(line, vector);
      const auto weight_line = p.weight_line(vector);

      Vec<float, WIDTH> sums[PIXELS] = {};
#pragma unroll ROW_UNROLL
      for (int tap_row = 0; tap_row < Problem::TAP_ROWS; ++tap_row) {
        Vec<float, WIDTH> span[SPAN];
#pragma unroll
        for (int i = 0; i < SPAN; ++i) span[i] = p.input(input_line, tap_row, first * Problem::STRIDE + i);
#pragma unroll
        for (int tap = 0; tap < Problem::TAPS; ++tap) {
          const Vec<float, WIDTH> weight = p.weight(weight_line, tap_row, tap);
#pragma unroll
          for (int pixel = 0; pixel < PIXELS; ++pixel)
#pragma unroll
            for (int c = 0; c < WIDTH; ++c)
              sums[pixel].at[c] = fmaf(span[pixel * Problem::STRIDE + tap].at[c], weight.at[c], sums[pixel].at[c]);
        }
      }
#pragma unroll
      for (int pixel = 0; pixel < PIXELS; ++pixel)
        if (first + pixel < p.pixels)
          p.store(p.store_inputs(line, first + pixel, vector), line, first + pixel, vector, sums[pixel]);
    });
  }
};

}  // namespace rocm_ep
