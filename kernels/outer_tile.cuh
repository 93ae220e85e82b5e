// A wave's part of a float32 GEMM on a card with no matrix unit for it.
//
// Both tiles lie across K in LDS, so at each depth a lane reads a few vectors of each and adds up their outer product.
// That holds few registers beside the sums, which can therefore be many.
#pragma once
#include "tile.cuh"

namespace rocm_ep {

// The part of WaveTile's interface that a Gemm uses.
template <int ROWS, int COLUMNS>
struct OuterTile {
  // A lane's share is as square as can be, since that reads the least LDS.
  static constexpr int LANES_ACROSS = COLUMNS % 32 == 0 && COLUMNS * WAVE > ROWS * 32 ? 8 : 4;
  static constexpr int LANES_DOWN = WAVE / LANES_ACROSS;
  // It is made of patches, each of one vector of either operand.
  static constexpr int WIDTH = 4, HEIGHT = lesser(ROWS / LANES_DOWN, WIDTH);
  static constexpr int DOWN = ROWS / (LANES_DOWN * HEIGHT), ACROSS = COLUMNS / (LANES_ACROSS * WIDTH);

  Vec<float, HEIGHT * WIDTH> sums[DOWN][ACROSS] = {};

  static ROCM_EP_INLINE Chunk* lds() { return shared_memory; }
  static ROCM_EP_INLINE int first_row(int own) { return own; }
  template <class Transport>
  static __host__ __device__ constexpr Lie lie(int, bool across_k) {
    return across_k ? Lie::padded : Lie::turned;
  }

  // Four neighbouring lanes form a square. NVIDIA's LDS serves a vector twice as fast if two of those want it.
  static ROCM_EP_INLINE int top(int i) {
    return (threadIdx.x % WAVE / (2 * LANES_ACROSS) * 2 + threadIdx.x / 2 % 2 + i * LANES_DOWN) * HEIGHT;
  }
  static ROCM_EP_INLINE int left_edge(int j) {
    return (threadIdx.x % (2 * LANES_ACROSS) / 4 * 2 + threadIdx.x % 2 + j * LANES_ACROSS) * WIDTH;
  }

  // RDNA issues two FMAs at once if their three operands all lie in different banks of registers. Two sums on a
  // diagonal of a patch always do, wherever the compiler has put the vectors.
  static ROCM_EP_INLINE void add_product(Vec<float, HEIGHT * WIDTH>& patch, Vec<float, HEIGHT> a, Vec<float, WIDTH> b) {
    constexpr int PAIR = lesser(HEIGHT, 2);
#pragma unroll
    for (int i = 0; i < HEIGHT * WIDTH; ++i) {
      const int row = i / (PAIR * WIDTH) * PAIR + i % PAIR, column = i / PAIR % WIDTH ^ i % PAIR;
      patch.at[row * WIDTH + column] = fmaf(a.at[row], b.at[column], patch.at[row * WIDTH + column]);
    }
  }

  template <int DEPTH, class LeftCopy, class RightCopy, bool RIGHT_ACROSS_K>
  ROCM_EP_INLINE void multiply(const float* left, const float* right) {
    const auto right_at = [](int k, int column) { return RIGHT_ACROSS_K ? RightCopy::at(k, column) : RightCopy::at(column, k); };
    constexpr int UNROLLED = lesser(DEPTH, greater(MOST_UNROLLED_FMAS * WAVE / (ROWS * COLUMNS), WIDTH));
#pragma unroll 1
    for (int first = 0; first < DEPTH; first += UNROLLED, left += LeftCopy::at(0, UNROLLED), right += right_at(UNROLLED, 0)) {
#pragma unroll
      for (int k = 0; k < UNROLLED; ++k) {
        Vec<float, HEIGHT> a[DOWN];
#pragma unroll
        for (int i = 0; i < DOWN; ++i) a[i] = load<HEIGHT>(left + LeftCopy::at(top(i), k));
#pragma unroll
        for (int j = 0; j < ACROSS; ++j) {
          const Vec<float, WIDTH> b = load<WIDTH>(right + right_at(k, left_edge(j)));
#pragma unroll
          for (int i = 0; i < DOWN; ++i) add_product(sums[i][j], a[i], b);
        }
      }
    }
#pragma unroll
    for (auto& row : sums)
#pragma unroll
      for (auto& patch : row) settle(patch);
  }

  // Stored as they are, a row's sums would have to lie in the same banks of registers as the right operand's vector,
  // and on NVIDIA nearly every FMA would then take two cycles. Adding zero leaves the compiler free.
  ROCM_EP_INLINE void spill(float* corner, int stride) {
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int j = 0; j < ACROSS; ++j)
#pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
          Vec<float, WIDTH> run;
#pragma unroll
          for (int k = 0; k < WIDTH; ++k) run.at[k] = sums[i][j].at[row * WIDTH + k] + 0.0f;
          store(corner + (top(i) + row) * stride + left_edge(j), run);
        }
  }
};

// The sums that a wave of a Gemm keeps.
template <class Atom, int ROWS, int COLUMNS>
struct GemmTile : WaveTile<Atom, ROWS, COLUMNS> {};
template <int ROWS, int COLUMNS>
struct GemmTile<FmaAtom<float>, ROWS, COLUMNS> : OuterTile<ROWS, COLUMNS> {};

}  // namespace rocm_ep
