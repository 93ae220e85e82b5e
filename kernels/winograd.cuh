// Winograd's F(4, 3) along one axis of a convolution, as a form of Gemm: 6 multiplications in place of 12.
//
// A row of the GEMM is a run of 4 pixels. The 6 inputs under it become the values of a polynomial at 6 points, and a
// layer of waves multiplies each by weights that the compiler has transformed likewise. The epilogue interpolates.
//
// The Problem's `a` takes one more argument, which of the 6 inputs. It also gives the sizes `channels`, which is the
// depth for one point, and `pixels`. Its `pixel(row, output)` is the row for the epilogue's hooks, or at least `pixels`
// where the run overhangs.
#pragma once
#include "gemm.cuh"

namespace rocm_ep {

struct Winograd : Direct {
  static constexpr int POINTS = 6, OUTPUTS = 4;
  // The points are 0, +-NEAR, +-FAR and infinity, as in selection/winograd.py.
  static constexpr float NEAR = 0.625f, FAR = 1.5f, NEAR_2 = NEAR * NEAR, FAR_2 = FAR * FAR;

  static ROCM_EP_INLINE Vec<float, POINTS> at_points(const Vec<float, POINTS>& inputs) {
    const auto& x = inputs.at;
    const float near_even = fmaf(-FAR_2, x[2], x[4]), near_odd = fmaf(-FAR_2, x[1], x[3]);
    const float far_even = fmaf(-NEAR_2, x[2], x[4]), far_odd = fmaf(-NEAR_2, x[1], x[3]);
    const auto at_an_end = [&](int i) { return fmaf(NEAR_2 * FAR_2, x[i], fmaf(-NEAR_2 - FAR_2, x[i + 2], x[i + 4])); };
    return {{at_an_end(0), fmaf(NEAR, near_odd, near_even), fmaf(-NEAR, near_odd, near_even), fmaf(FAR, far_odd, far_even),
             fmaf(-FAR, far_odd, far_even), at_an_end(1)}};
  }

  // A tile for each point, which a `Single` copies.
  template <class Single, class Fetched, int STEP>
  struct Copy : Single {
    static constexpr int SIZE = POINTS * Single::SIZE;

    Vec<Held<Fetched>, POINTS> inputs[Single::PASSES];

    static __host__ __device__ constexpr int at(int row, int column) {
      return u32(column) / STEP * Single::SIZE + Single::at(row, u32(column) % STEP);
    }

    template <class Inside, class Fetch>
    ROCM_EP_INLINE void issue(float*, Inside inside, Fetch fetch) {
#pragma unroll
      for (int pass = 0; pass < Single::PASSES; ++pass) {
        if (!Single::takes_part(pass)) continue;
#pragma unroll
        for (int input = 0; input < POINTS; ++input)
          inputs[pass].at[input].start(inside(pass), [&] { return fetch(pass, input); });
      }
    }

    ROCM_EP_INLINE void commit(float* tiles) {
#pragma unroll
      for (int pass = 0; pass < Single::PASSES; ++pass) {
        if (!Single::takes_part(pass)) continue;
        Vec<Bits<sizeof(Chunk)>, POINTS> chunks;
#pragma unroll
        for (int i = 0; i < Single::LENGTH; ++i) {
          Vec<float, POINTS> values;
#pragma unroll
          for (int input = 0; input < POINTS; ++input)
            values.at[input] = bit_cast<float>(inputs[pass].at[input].template chunk<float>(0).words[i]);
          values = at_points(values);
#pragma unroll
          for (int point = 0; point < POINTS; ++point) chunks.at[point].words[i] = bit_cast<u32>(values.at[point]);
        }
#pragma unroll
        for (int point = 0; point < POINTS; ++point) Single::write(tiles + point * Single::SIZE, pass, &chunks.at[point]);
      }
    }
  };

  template <class T, class Fetched, class, int ROWS, int STEP, int THREADS, Lie LIE>
  using LeftCopy = Copy<TileCopy<T, Fetched, StagedTransport, ROWS, STEP, THREADS, LIE>, Fetched, STEP>;

  template <class Problem>
  static ROCM_EP_INLINE auto left_depth(const Problem& p) {
    return p.channels;
  }
  template <class Problem>
  static ROCM_EP_INLINE auto output_rows(const Problem& p) {
    return p.pixels;
  }
  template <class Problem, class Index>
  static ROCM_EP_INLINE Index output_row(const Problem& p, Index row, int output) {
    return row < p.rows ? p.pixel(row, output) : p.pixels;
  }

  template <int WIDTH>
  static ROCM_EP_INLINE Vec<float, WIDTH> total(const Vec<Vec<float, WIDTH>, POINTS>& layers, int output) {
    constexpr float NEAR_POWERS[] = {1, NEAR, NEAR_2, NEAR * NEAR_2}, FAR_POWERS[] = {1, FAR, FAR_2, FAR * FAR_2};
    Vec<float, WIDTH> result;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      const auto at = [&](int point) { return layers.at[point].at[i]; };
      const auto pair = [&](int point) { return output % 2 ? at(point) - at(point + 1) : at(point) + at(point + 1); };
      const float end = output == 0 ? at(0) : output == OUTPUTS - 1 ? at(POINTS - 1) : 0.0f;
      result.at[i] = fmaf(FAR_POWERS[output], pair(3), fmaf(NEAR_POWERS[output], pair(1), end));
    }
    return result;
  }
};

}  // namespace rocm_ep
