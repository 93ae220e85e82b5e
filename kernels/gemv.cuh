// A matrix product with a few rows, whose time is that of reading the right operand once.
// It takes the Problem of gemm.cuh, with B_TRANSPOSED false.
#pragma once
#include "gemm.cuh"
#include "math.cuh"
#include "wave.cuh"

namespace rocm_ep {

// LANES threads share K for one vector of one row.
template <class Problem, class T, int THREADS, int LANES, class Dot = ScalarDot>
struct Gemv {
  using Index = typename Problem::Index;
  using Sum = typename Problem::Sum;
  using Sums = Vec<Sum, Problem::WIDTH>;
  static constexpr int LENGTH = CHUNK_LENGTH<T>;
  static constexpr int WIDTH = Problem::WIDTH;
  static constexpr int LDS_BYTES = LANES > WAVE ? THREADS / WAVE * sizeof(Sums) : 0;

  template <class Fetched>
  static ROCM_EP_INLINE Loaded<T, LENGTH> loaded(const Fetched& fetched) {
    if constexpr (IS_SOURCE<Fetched>) return {start_chunk(fetched, fetched.valid)};
    else return bit_cast<Loaded<T, LENGTH>>(fetched);
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    const u32 vectors = p.columns / WIDTH, blocks_across = ceil_div(vectors, THREADS / LANES);
    // Rows come first, so that the blocks that read the same columns run together.
    const Index row = blockIdx.x % static_cast<u32>(p.rows);
    const u32 rest = blockIdx.x / static_cast<u32>(p.rows);
    const Index batch = Problem::BATCHED ? rest / blocks_across : 0;
    const Index wanted = (rest - batch * blocks_across) * (THREADS / LANES) + threadIdx.x / LANES;
    const Index vector = lesser<Index>(wanted, vectors - 1), chunks = ceil_div(p.depth, LENGTH);
    await_inputs();
    const auto a_line = p.a_line(batch, row);
    typename Problem::Line_b b_lines[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) b_lines[i] = p.b_line(batch, vector * WIDTH + i);
    const auto inputs = p.store_inputs(batch, row, vector);

    Sums sums = {};
#pragma unroll 1
    for (Index chunk = threadIdx.x % LANES; chunk < chunks; chunk += LANES) {
      const Loaded<T, LENGTH> a = loaded(p.a(a_line, quotient<BAND>(chunk), chunk % u32(BAND)));
      Loaded<T, LENGTH> b[WIDTH];
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) b[i] = loaded(p.b(b_lines[i], chunk));
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) sums.at[i] = Dot::accumulate(sums.at[i], a.vector(), b[i].vector());
    }
    sums = combine_over<LANES>(sums, [](Sums a, const Sums& b) { return added(a, b); });
    if (threadIdx.x % LANES == 0 && wanted < vectors) p.store(inputs, batch, row, vector, sums);
  }
};

}  // namespace rocm_ep
