// A matrix product with a few rows, whose time is that of reading the right operand once.
//
// It takes the Problem of gemm.cuh, with B_TRANSPOSED false and a WIDTH of 1, and these additions:
//   SIDES        if 2, `twin_line` and `twin` give a second right operand, and `store` takes a sum of each
//   NORMALIZES   if so, `a` gives floats, which lose their mean if CENTRES, and are divided by their root mean square.
//                `epsilon()`, `rescaled_inputs(batch, row, chunk)` and `rescaled(inputs, batch, row, chunk, values)`
//                then make the left operand of them.
//   QUANTIZES    if so, the weights are Pieces of 32 codes of 4 bits, and the row is rounded to bytes with a scale for each
#pragma once
#include "gemm.cuh"
#include "math.cuh"
#include "wave.cuh"

namespace rocm_ep {

// A Dot may have lanes share their sums, for two columns at a time. The weights must then be scaled first.
template <class Dot, class Fetched, class = int, class = bool>
constexpr bool SHARES_SUMS = false;
template <class Dot, class Fetched>
constexpr bool SHARES_SUMS<Dot, Fetched, decltype(int(sizeof(typename Dot::Shared))), decltype(!Fetched::SHIFTED)> =
    SCALES_IN_PAIRS<Fetched>;

// A block multiplies one row, which it keeps in LDS, SEGMENT elements at a time. LANES threads share K for COLUMNS
// columns. Each loads AHEAD pieces of each at once, and the first of them before the row, so that the two waits overlap.
template <class Problem, class T, int THREADS, int LANES, int COLUMNS, int AHEAD, int SEGMENT, bool SEGMENTED, class Dot>
struct Gemv {
  using Index = typename Problem::Index;
  using Sum = typename Problem::Sum;
  using Chunks = Bits<sizeof(Chunk)>;
  using Sums = Vec<Sum, Problem::SIDES>;
  static constexpr int LENGTH = CHUNK_LENGTH<T>;
  static constexpr int CODE_BITS = CODE_BITS_OF<typename Problem::Fetched_b>;
  static constexpr int SPAN = SPAN_OF<T, typename Problem::Fetched_b>;  // the row's chunks that meet one piece
  static constexpr int PIECES = SEGMENT / LENGTH / SPAN;
  static constexpr int PASSES = ceil_div(SEGMENT / LENGTH, THREADS);
  static constexpr int BLOCK_COLUMNS = THREADS / LANES * COLUMNS;
  static constexpr int PARTS = ceil_div(LANES, WAVE);
  // A piece's chunks lie a stride apart, so that neighbouring lanes read neighbouring chunks.
  static constexpr int STRIDE = PIECES + 8 / SPAN;
  static constexpr int LDS_BYTES = SPAN * STRIDE * sizeof(Chunk) + PARTS * BLOCK_COLUMNS * sizeof(Sums);
  static_assert(PIECES % (LANES * AHEAD) == 0 && !(SEGMENTED && Problem::NORMALIZES));

  static ROCM_EP_INLINE Chunks* row_in_lds() { return reinterpret_cast<Chunks*>(shared_memory); }

  static ROCM_EP_INLINE void keep(u32 chunk, Chunks bits) {
    if constexpr (Problem::QUANTIZES) return keep_as_bytes(chunk, bit_cast<Vec<T, LENGTH>>(bits));
    else if constexpr (CODE_BITS > 0 && LENGTH == 8) bits = bit_cast<Chunks>(as_centred<CODE_BITS>(bit_cast<Vec<T, 8>>(bits)));
    if (has_room(chunk)) row_in_lds()[chunk % SPAN * STRIDE + chunk / SPAN] = bits;
  }
  static ROCM_EP_INLINE bool has_room(u32 chunk) { return PIECES * SPAN % THREADS == 0 || chunk < PIECES * SPAN; }

  // A piece's first chunk gets its even elements, the second the odd ones, and the third their Tally.
  struct Tally {
    float scale;
    i32 total;
  };
  static ROCM_EP_INLINE void keep_as_bytes(u32 chunk, const Vec<T, LENGTH>& values) {
    const auto larger = [](u32 a, u32 b) { return greater(a, b); };
    u32 peak_bits = 0;  // as an integer, NaN is the largest
#pragma unroll
    for (const T value : values.at) peak_bits = larger(peak_bits, bit_cast<u32>(widen(value)) & 0x7fffffff);
    const float peak = bit_cast<float>(combine_over<SPAN>(peak_bits, larger)), gain = peak > 0 ? 127 / peak : 0;
    Vec<i8, LENGTH / 2> bytes[2];
    i32 total = 0;
#pragma unroll
    for (int i = 0; i < LENGTH; ++i) total += bytes[i % 2].at[i / 2] = to_integer_within(rintf(widen(values.at[i]) * gain), -127, 127);
    total = combine_over<SPAN>(total, [](i32 a, i32 b) { return a + b; });
    if (!has_room(chunk)) return;
    Chunks* const piece = row_in_lds() + chunk / SPAN;
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) store(reinterpret_cast<i8*>(piece + odd * STRIDE) + chunk % SPAN * (LENGTH / 2), bytes[odd]);
    if (chunk % SPAN == 0) store(reinterpret_cast<Tally*>(piece + 2 * STRIDE), Vec<Tally, 1>{{{peak * (1.0f / 127), total}}});
  }

  // Calls `visit(pass, chunk)` for this thread's share of a segment. The last may lie past its end.
  template <class Visit>
  static ROCM_EP_INLINE void for_each_chunk(Visit visit) {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) visit(pass, static_cast<Index>(threadIdx.x + pass * THREADS));
  }

  // Zeros follow the row's end, so that the main loop needs no branch.
  static ROCM_EP_INLINE void copy_row(const Problem& p, Index batch, Index row, Index first_chunk) {
    const auto line = p.a_line(batch, row);
    const Index chunks = ceil_div(p.depth, LENGTH) - first_chunk;
    Held<typename Problem::Fetched_a> held[PASSES];
    for_each_chunk([&](int pass, Index chunk) {
      held[pass].start(chunk < chunks, [&] { return p.a(line, quotient<BAND>(first_chunk + chunk), chunk % u32(BAND)); });
    });
    for_each_chunk([&](int pass, Index chunk) { keep(chunk, held[pass].template chunk<T>(0)); });
  }

  static ROCM_EP_INLINE void normalize_row(const Problem& p, Index batch, Index row) {
    const auto line = p.a_line(batch, row);
    const Index chunks = p.depth / LENGTH;
    Vec<float, LENGTH> values[PASSES];
    typename Problem::Inputs_rescaled inputs[PASSES];
    for_each_chunk([&](int pass, Index chunk) {
      inputs[pass] = p.rescaled_inputs(batch, row, lesser(chunk, chunks - 1));
      values[pass] = p.a(line, lesser(chunk, chunks - 1));
    });
    const auto mean_of = [&](auto term) {
      float total = 0;
      for_each_chunk([&](int pass, Index chunk) {
        float part = 0;
#pragma unroll
        for (const float value : values[pass].at) part += term(value);
        total += chunk < chunks ? part : 0;
      });
      return combine_over<THREADS>(total, [](float a, float b) { return a + b; }) / static_cast<float>(p.depth);
    };
    const float mean = Problem::CENTRES ? mean_of([](float x) { return x; }) : 0;
    const float gain = 1 / square_root(mean_of([=](float x) { return (x - mean) * (x - mean); }) + p.epsilon());
    for_each_chunk([&](int pass, Index chunk) {
#pragma unroll
      for (float& value : values[pass].at) value = (value - mean) * gain;
      const Vec<float, LENGTH> wide = p.rescaled(inputs[pass], batch, row, lesser(chunk, chunks - 1), values[pass]);
      Vec<T, LENGTH> operand;
#pragma unroll
      for (int i = 0; i < LENGTH; ++i) operand.at[i] = narrow<T>(wide.at[i]);
      keep(chunk, chunk < chunks ? bit_cast<Chunks>(operand) : Chunks{});
    });
  }

  // The scale multiplies a whole piece's sum, so nothing is rounded to float16.
  template <class Piece>
  static ROCM_EP_INLINE float add_codes(float sum, const Vec<Chunks, SPAN>& left, const Piece& piece) {
    float steps = 0, total = 0;
#pragma unroll
    for (int i = 0; i < Piece::LENGTH / 8; ++i) {
      Vec<T, 8> a = bit_cast<Vec<Vec<T, 8>, Piece::LENGTH / 8>>(left).at[i];
      if constexpr (LENGTH != 8) a = as_centred<CODE_BITS>(a);
      steps = Dot::accumulate(steps, a, bit_cast<Vec<f16, 8>>(centred(piece, i)));
      if constexpr (Piece::SHIFTED) total = Dot::accumulate(total, a, bit_cast<Vec<f16, 8>>(Pairs{{ONES, ONES, ONES, ONES}}));
    }
    if constexpr (Piece::SHIFTED) steps = fmaf(piece.shift().vector().at[0], total, steps);
    return fmaf(scale_of(piece), steps, sum);
  }
  static constexpr u32 ONES = 0x3c00 * BOTH;

  template <class Piece>
  static ROCM_EP_INLINE float add_codes_by_bytes(float sum, const Vec<Chunks, SPAN>& left, const Piece& piece) {
    const Tally tally = bit_cast<Vec<Tally, 2>>(left.at[2]).at[0];
    i32 steps = -static_cast<i32>(zero_of(piece)) * tally.total;
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      Chunks codes;
#pragma unroll
      for (int i = 0; i < 4; ++i) codes.words[i] = word_of(piece, i) >> 4 * odd & 0x0f0f0f0f;
      steps = Dot::accumulate(steps, bit_cast<Vec<i8, 16>>(left.at[odd]), bit_cast<Vec<i8, 16>>(codes));
    }
    return fmaf(scale_of(piece), tally.scale * static_cast<float>(steps), sum);
  }

  // This thread's columns of one right operand.
  template <class Line, class Fetched>
  struct Side {
    Line lines[COLUMNS];
    Held<Fetched> held[AHEAD][COLUMNS];
    Vec<Sum, COLUMNS> sums = {};
    Vec<float, 4> shared[ceil_div(COLUMNS, 2)] = {};

    ROCM_EP_INLINE void multiply(int step, const Vec<Chunks, SPAN>& left) {
      if constexpr (SHARES_SUMS<Dot, Fetched>) multiply_together(step, left);
      else multiply_alone(step, left);
      // Or the compiler would put the work off until after the next loads, and copy what they overwrite.
      if constexpr (COLUMNS > 1) settle(sums);
    }

    ROCM_EP_INLINE void multiply_together(int step, const Vec<Chunks, SPAN>& left) {
#pragma unroll
      for (int k = 0; k < SPAN; ++k) {
        const auto weights = [&](int i) { return scaled(centred(held[step][i].raw, k), held[step][i].raw); };
#pragma unroll
        for (int i = 0; i < COLUMNS; i += 2)
          Dot::multiply(shared[i / 2], bit_cast<Pairs>(left.at[k]), weights(i), COLUMNS > 1 ? weights(i + 1) : Pairs{});
      }
    }

    ROCM_EP_INLINE void multiply_alone(int step, const Vec<Chunks, SPAN>& left) {
#pragma unroll
      for (int i = 0; i < COLUMNS; ++i) {
        using Values = Vec<T, LENGTH>;
        if constexpr (Problem::QUANTIZES) sums.at[i] = add_codes_by_bytes(sums.at[i], left, held[step][i].raw);
        else if constexpr (CODE_BITS > 0) sums.at[i] = add_codes(sums.at[i], left, held[step][i].raw);
        else sums.at[i] = Dot::accumulate(sums.at[i], bit_cast<Values>(left), bit_cast<Values>(held[step][i].template chunk<T>(0)));
      }
    }

    ROCM_EP_INLINE void hand_in(Sums* parts, int side) {
      constexpr int TOGETHER = lesser(LANES, WAVE);
      if constexpr (SHARES_SUMS<Dot, Fetched>) {
#pragma unroll
        for (int i = 0; i < COLUMNS; ++i) sums.at[i] = Dot::share(shared[i / 2], i % 2);
      }
      sums = combine_over<TOGETHER>(sums, [](Vec<Sum, COLUMNS> a, const Vec<Sum, COLUMNS>& b) { return added(a, b); });
      if (threadIdx.x % TOGETHER != 0) return;
#pragma unroll
      for (int i = 0; i < COLUMNS; ++i)
        parts[threadIdx.x % LANES / WAVE * BLOCK_COLUMNS + threadIdx.x / LANES * COLUMNS + i].at[side] = sums.at[i];
    }
  };

  template <class P = Problem>
  static ROCM_EP_INLINE auto second_side() {
    if constexpr (P::SIDES == 2) return Side<typename P::Line_twin, typename P::Fetched_twin>();
    else return 0;
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    constexpr bool TWINNED = Problem::SIDES == 2;
    const u32 blocks_across = ceil_div(p.columns, BLOCK_COLUMNS);
    // Rows come first, so that the blocks that read the same columns run together.
    const Index row = blockIdx.x % static_cast<u32>(p.rows);
    const u32 rest = blockIdx.x / static_cast<u32>(p.rows);
    const Index batch = Problem::BATCHED ? rest / blocks_across : 0;
    const Index first_column = (rest - batch * blocks_across) * BLOCK_COLUMNS, pieces = ceil_div(p.depth, LENGTH * SPAN);
    Side<typename Problem::Line_b, typename Problem::Fetched_b> side;
    [[maybe_unused]] auto twin = second_side();

    if constexpr (!Problem::B_IS_CONSTANT) await_inputs();
#pragma unroll
    for (int i = 0; i < COLUMNS; ++i) {  // columns past the edge repeat the last one
      const Index column = lesser<Index>(first_column + threadIdx.x / LANES * COLUMNS + i, p.columns - 1);
      side.lines[i] = p.b_line(batch, column);
      if constexpr (TWINNED) twin.lines[i] = p.twin_line(batch, column);
    }
    const auto for_each_piece = [&](Index first, auto visit) {
#pragma unroll
      for (int step = 0; step < AHEAD; ++step) visit(step, first + step * LANES + threadIdx.x % LANES);
    };
    const auto load = [&](int step, Index piece) {
      const bool exists = CODE_BITS > 0 || piece < pieces;  // codes are finite, so past the end the last ones will do
      const Index chunk = (CODE_BITS > 0 ? lesser(piece, pieces - 1) : piece) * SPAN;
#pragma unroll
      for (int i = 0; i < COLUMNS; ++i) {
        side.held[step][i].start(exists, [&] { return p.b(side.lines[i], chunk); });
        if constexpr (TWINNED) twin.held[step][i].start(exists, [&] { return p.twin(twin.lines[i], chunk); });
      }
    };
    for_each_piece(0, load);
    if constexpr (Problem::B_IS_CONSTANT) await_inputs();

    const Index column = first_column + threadIdx.x;
    const bool stores = threadIdx.x < BLOCK_COLUMNS && column < p.columns;
    typename Problem::Inputs_store inputs = {};
    if (stores) inputs = p.store_inputs(batch, row, column);
    if constexpr (Problem::NORMALIZES) normalize_row(p, batch, row);
    else copy_row(p, batch, row, 0);
    __syncthreads();

#pragma unroll 1
    for (Index first = 0;;) {
      for_each_piece(first, [&](int step, Index piece) {
        Vec<Chunks, SPAN> left;
#pragma unroll
        for (int i = 0; i < SPAN; ++i) left.at[i] = row_in_lds()[i * STRIDE + (SEGMENTED ? u32(piece) % PIECES : piece)];
        side.multiply(step, left);
        if constexpr (TWINNED) twin.multiply(step, left);
      });
      first += LANES * AHEAD;
      if ((!SEGMENTED && LANES * AHEAD >= PIECES) || first >= pieces) break;
      for_each_piece(first, load);
      if constexpr (SEGMENTED) {
        if (u32(first) % PIECES != 0) continue;
        __syncthreads();
        copy_row(p, batch, row, first * SPAN);
        __syncthreads();
      }
    }

    Sums* const parts = reinterpret_cast<Sums*>(row_in_lds() + SPAN * STRIDE);
    side.hand_in(parts, 0);
    if constexpr (TWINNED) twin.hand_in(parts, 1);
    __syncthreads();
    if (!stores) return;
    Sums sums = parts[threadIdx.x];
#pragma unroll
    for (int part = 1; part < PARTS; ++part) sums = added(sums, parts[part * BLOCK_COLUMNS + threadIdx.x]);
    p.store(inputs, batch, row, column, sums);
  }
};

}  // namespace rocm_ep
