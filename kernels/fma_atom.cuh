// The matrix atom of a card with no matrix unit.
//
// An atom adds the product of a 16 x DEPTH and a DEPTH x 16 matrix to 16 x 16 sums spread over one wave:
//   load_left, load_right    read a lane's fragment from an LDS tile whose rows run along K
//   gather_right             the same, where a function gives the start of each row: for a tile that was turned
//   load_right_transposed    in place of that, from a tile whose rows run across K
//   multiply                 accumulates one step
//   row, column              say where a lane's i-th sum belongs
//   NEIGHBOURS               how many consecutive sums lie side by side in a row
//   as_left                  optional: 16 x 16 sums as a left operand; of the transposed product if SYMMETRIC
//                            It adds them, as rounded, to the lane's share of each row's total
//   SYMMETRIC                optional: the operands have one layout, and a lane's sums lie in one column
//   MUST_SETTLE              optional: the compiler would put off its steps
#pragma once
#include "convert.cuh"

namespace rocm_ep {

struct ScalarDot {
  template <class A, class B, int N>
  static ROCM_EP_INLINE float accumulate(float sum, const Vec<A, N>& a, const Vec<B, N>& b) {
#pragma unroll
    for (int k = 0; k < N; ++k) sum = fmaf(widen(a.at[k]), widen(b.at[k]), sum);
    return sum;
  }
  template <int N>
  static ROCM_EP_INLINE i32 accumulate(i32 sum, const Vec<i8, N>& a, const Vec<i8, N>& b) {
    u32 wrapping = sum;
#pragma unroll
    for (int k = 0; k < N; ++k) wrapping += a.at[k] * b.at[k];
    return wrapping;
  }
};

template <class T, class Dot = ScalarDot>
struct FmaAtom {
  static constexpr int DEPTH = CHUNK_LENGTH<T>;
  static constexpr int LANE_ROWS = 64 / WAVE;
  static constexpr int LANE_COLUMNS = 4;
  static constexpr int SUMS = LANE_ROWS * LANE_COLUMNS;
  static constexpr int NEIGHBOURS = 1;
  using Element = T;
  using Left = Vec<Vec<T, DEPTH>, LANE_ROWS>;
  using Right = Vec<Vec<T, DEPTH>, LANE_COLUMNS>;
  using Sums = Vec<typename Summed<T>::In, SUMS>;

  // Neighbouring lanes take neighbouring rows and columns, which lie in different LDS banks.
  static ROCM_EP_INLINE int row(int lane, int i) { return lane / 4 + i / LANE_COLUMNS * 8; }
  static ROCM_EP_INLINE int column(int lane, int i) { return lane % 4 + i % LANE_COLUMNS * 4; }

  static ROCM_EP_INLINE Left load_left(const T* tile, int stride, int lane) {
    Left fragment;
#pragma unroll
    for (int r = 0; r < LANE_ROWS; ++r) fragment.at[r] = load<DEPTH>(tile + row(lane, r * LANE_COLUMNS) * stride);
    return fragment;
  }
  static ROCM_EP_INLINE Right load_right(const T* tile, int stride, int lane) {
    return gather_right(tile, [=](int at) { return at * stride; }, lane);
  }
  template <class Start>
  static ROCM_EP_INLINE Right gather_right(const T* tile, Start start, int lane) {
    Right fragment;
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; ++c) fragment.at[c] = load<DEPTH>(tile + start(column(lane, c)));
    return fragment;
  }
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
#pragma unroll
    for (int i = 0; i < SUMS; ++i) sums.at[i] = Dot::accumulate(sums.at[i], a.at[i / LANE_COLUMNS], b.at[i % LANE_COLUMNS]);
  }
};

}  // namespace rocm_ep
