// The tiled matrix product. With an `a` hook that gathers image patches, it is also the convolution.
//
// A Problem gives the sizes `rows`, `columns` and `depth`, and these hooks:
//   a_line(batch, row), a(line, depth chunk)       the left operand; a line holds what all of K shares
//   b_line(batch, column), b(line, depth chunk)    the right one; if B_TRANSPOSED, they take a column chunk and a depth
//   store_inputs(batch, row, column vector)        the loads of the epilogue
//   store(inputs, batch, row, column vector, sums) the epilogue, for WIDTH columns
#pragma once
#include "tile.cuh"

namespace rocm_ep {

// A block computes ROWS x COLUMNS. Its waves form a grid over that tile, and WAVES_DEEP such grids share each
// step's DEPTH between them, which keeps a small tile's threads busy. LDS holds STAGES steps at a time.
template <class Problem, class Atom, class Transport, int ROWS, int COLUMNS, int DEPTH, int WAVES_DOWN,
          int WAVES_ACROSS, int WAVES_DEEP, int STAGES>
struct Gemm {
  using T = typename Atom::Element;
  using Index = typename Problem::Index;
  static constexpr int THREADS = WAVE * WAVES_DOWN * WAVES_ACROSS * WAVES_DEEP;
  static constexpr int LENGTH = CHUNK_LENGTH<T>;
  static constexpr bool TRANSPOSED = Problem::B_TRANSPOSED;
  static constexpr int WAVE_ROWS = ROWS / WAVES_DOWN;
  static constexpr int WAVE_COLUMNS = COLUMNS / WAVES_ACROSS;
  static constexpr int WAVE_DEPTH = DEPTH / WAVES_DEEP;
  using CopyA = TileCopy<T, typename Problem::Fetched_a, Transport, ROWS, DEPTH, THREADS>;
  using CopyB = TileCopy<T, typename Problem::Fetched_b, Transport, TRANSPOSED ? DEPTH : COLUMNS,
                         TRANSPOSED ? COLUMNS : DEPTH, THREADS>;
  static constexpr int STAGE_SIZE = CopyA::SIZE + CopyB::SIZE;

  static constexpr int WIDTH = Problem::WIDTH;
  static constexpr int ROW_VECTORS = COLUMNS / WIDTH;
  static constexpr int STORE_PASSES = ceil_div(ROWS * ROW_VECTORS, THREADS);
  // A small tile's time is latency, so its epilogue's loads start before the product does.
  static constexpr bool EARLY_INPUTS = STORE_PASSES <= 2;
  static constexpr int SUMS_STRIDE = sums_stride(COLUMNS);

  static constexpr int LDS_BYTES =
      greater(STAGES * STAGE_SIZE * sizeof(T), WAVES_DEEP * ROWS * SUMS_STRIDE * sizeof(float));

  // Calls `visit(pass, row in tile, vector in tile)` for each output vector that is this thread's to store.
  template <int UNROLL, class Visit>
  static ROCM_EP_INLINE void for_each_output(const Problem& p, Index top, Index left, Visit visit) {
#pragma unroll UNROLL
    for (int pass = 0; pass < STORE_PASSES; ++pass) {
      const int row = (threadIdx.x + pass * THREADS) / ROW_VECTORS;
      const int vector = (threadIdx.x + pass * THREADS) % ROW_VECTORS;
      if (row < ROWS && top + row < p.rows && left + vector * WIDTH < p.columns) visit(pass, row, vector);
    }
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    const u32 tiles_across = ceil_div(p.columns, COLUMNS), tiles_down = ceil_div(p.rows, ROWS);
    const u32 tile_row = blockIdx.x / tiles_across;
    const Index batch = Problem::BATCHED ? tile_row / tiles_down : 0;
    const Index top = static_cast<Index>(tile_row - batch * tiles_down) * ROWS;
    const Index left = static_cast<Index>(blockIdx.x % tiles_across) * COLUMNS;

    // Rows and columns past the edge repeat the last one. Their sums are never stored.
    typename Problem::Line_a a_lines[CopyA::PASSES];
#pragma unroll
    for (int pass = 0; pass < CopyA::PASSES; ++pass)
      a_lines[pass] = p.a_line(batch, lesser<Index>(top + CopyA::row(pass), p.rows - 1));
    typename Problem::Line_b b_lines[CopyB::PASSES];
#pragma unroll
    for (int pass = 0; pass < CopyB::PASSES; ++pass)
      b_lines[pass] = p.b_line(batch, TRANSPOSED ? lesser<Index>(left / LENGTH + CopyB::chunk(pass), (p.columns - 1) / LENGTH)
                                                 : lesser<Index>(left + CopyB::row(pass), p.columns - 1));

    T* const stages = reinterpret_cast<T*>(shared_memory);
    const Index steps = ceil_div(p.depth, DEPTH);
    CopyA copy_a;
    CopyB copy_b;
    const auto issue = [&](Index step, T* stage) {
      const auto a_chunk = [&](int pass) { return step * (DEPTH / LENGTH) + CopyA::chunk(pass); };
      const auto b_depth = [&](int pass) {
        return TRANSPOSED ? step * DEPTH + CopyB::row(pass) : step * (DEPTH / LENGTH) + CopyB::chunk(pass);
      };
      copy_a.issue(
          stage, [&](int pass) { return a_chunk(pass) * LENGTH < p.depth; },
          [&](int pass) { return p.a(a_lines[pass], a_chunk(pass)); });
      copy_b.issue(
          stage + CopyA::SIZE, [&](int pass) { return b_depth(pass) * (TRANSPOSED ? 1 : LENGTH) < p.depth; },
          [&](int pass) { return p.b(b_lines[pass], b_depth(pass)); });
    };

    typename Problem::Inputs_store inputs[EARLY_INPUTS ? STORE_PASSES : 1];
    if constexpr (EARLY_INPUTS)
      for_each_output<STORE_PASSES>(p, top, left, [&](int pass, int row, int vector) {
        inputs[pass] = p.store_inputs(batch, top + row, left / WIDTH + vector);
      });

    const int wave = threadIdx.x / WAVE;
    const int wave_top = wave / WAVES_ACROSS % WAVES_DOWN * WAVE_ROWS;
    const int wave_left = wave % WAVES_ACROSS * WAVE_COLUMNS;
    const int layer = wave / (WAVES_ACROSS * WAVES_DOWN);
    const int a_start = wave_top * CopyA::STRIDE + layer * WAVE_DEPTH;
    const int b_start = CopyA::SIZE + (TRANSPOSED ? layer * WAVE_DEPTH * CopyB::STRIDE + wave_left
                                                  : wave_left * CopyB::STRIDE + layer * WAVE_DEPTH);
    WaveTile<Atom, WAVE_ROWS, WAVE_COLUMNS> tile;

    // Each turn fills the stage that the turn before it emptied. The first STAGES - 1 turns only fill.
    int filling = 0;
#pragma unroll 1
    for (Index next = 0; next < steps + (STAGES - 1); ++next) {
      const bool primed = next >= STAGES - 1;
      T* const stage = stages + filling * STAGE_SIZE;
      filling = filling + 1 == STAGES ? 0 : filling + 1;
      if (primed) {
        Transport::template wait<STAGES - 2>();
        __syncthreads();
      }
      if (next < steps) issue(next, stage);
      Transport::end_group();
      if (primed) {
        const T* const ready = stages + filling * STAGE_SIZE;
        tile.template multiply<WAVE_DEPTH, CopyA::STRIDE, CopyB::STRIDE, TRANSPOSED>(ready + a_start, ready + b_start);
      }
      if (next < steps) {
        copy_a.commit(stage);
        copy_b.commit(stage + CopyA::SIZE);
      }
    }

    // Passing through LDS adds up the layers, and gives the epilogue whole vectors whatever the atom's layout.
    float* const sums = reinterpret_cast<float*>(shared_memory);
    __syncthreads();
    float* const wave_sums = sums + (layer * ROWS + wave_top) * SUMS_STRIDE + wave_left;
    tile.for_each([&](int row, int column, float sum) { wave_sums[row * SUMS_STRIDE + column] = sum; });
    __syncthreads();
    for_each_output<EARLY_INPUTS ? STORE_PASSES : 2>(p, top, left, [&](int pass, int row, int vector) {
      const Index column_vector = left / WIDTH + vector;
      const auto loaded = EARLY_INPUTS ? inputs[pass] : p.store_inputs(batch, top + row, column_vector);
      Vec<float, WIDTH> total = load<WIDTH>(sums + row * SUMS_STRIDE + vector * WIDTH);
#pragma unroll
      for (int other = 1; other < WAVES_DEEP; ++other) {
        const Vec<float, WIDTH> part = load<WIDTH>(sums + (other * ROWS + row) * SUMS_STRIDE + vector * WIDTH);
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) total.at[i] += part.at[i];
      }
      p.store(loaded, batch, top + row, column_vector, total);
    });
  }
};

}  // namespace rocm_ep
