// softmax(score(Q K^T)) V in one kernel, a tile of keys at a time, with a running maximum and sum.
//
// A Problem gives the sizes `queries` and `keys`, the constants HEAD and VALUE_HEAD, and these hooks:
//   query_line(batch), query(line, row, chunk), and the same for `key` and `value`
//   score_inputs(batch, query, key), score(inputs, batch, query, key, product)    scale and mask
//   store_inputs(batch, query, vector), store(inputs, batch, query, vector, values)
#pragma once
#include "math.cuh"
#include "tile.cuh"
#include "wave.cuh"

namespace rocm_ep {

// Scores pass through LDS, so the softmax is the same whatever the atom's layout.
template <class Problem, class Atom, class Transport, int QUERIES, int KEYS, int WAVES_DOWN, int WAVES_ACROSS>
struct Attention {
  using T = typename Atom::Element;
  using Index = typename Problem::Index;
  static constexpr int THREADS = WAVE * WAVES_DOWN * WAVES_ACROSS;
  static constexpr int LENGTH = CHUNK_LENGTH<T>;
  static constexpr int HEAD = ceil_div(Problem::HEAD, 16) * 16;
  static constexpr int VALUE_HEAD = ceil_div(Problem::VALUE_HEAD, 16) * 16;
  static constexpr int WAVE_ROWS = QUERIES / WAVES_DOWN;
  static constexpr int WAVE_KEYS = KEYS / WAVES_ACROSS;
  // The most waves that can share the output's columns evenly. Any others sit that product out.
  static constexpr int OUTPUT_WAVES = lesser(WAVES_ACROSS, VALUE_HEAD / 16 & -(VALUE_HEAD / 16));
  static constexpr int WAVE_COLUMNS = VALUE_HEAD / OUTPUT_WAVES;
  static constexpr int ROW_THREADS = THREADS / QUERIES;
  static constexpr int THREAD_KEYS = KEYS / ROW_THREADS;
  static constexpr int RUN = lesser(THREAD_KEYS, 4);  // neighbouring keys that a thread moves through LDS at once
  static_assert(ROW_THREADS <= WAVE, "a row's softmax must fit in one wave");

  using CopyQ = TileCopy<T, typename Problem::Fetched_query, Transport, QUERIES, HEAD, THREADS, IS_SWIZZLED<Atom, Transport, HEAD>>;
  using CopyK = TileCopy<T, typename Problem::Fetched_key, Transport, KEYS, HEAD, THREADS, IS_SWIZZLED<Atom, Transport, HEAD>>;
  using CopyV = TileCopy<T, typename Problem::Fetched_value, Transport, KEYS, VALUE_HEAD, THREADS,
                         IS_SWIZZLED<Atom, Transport, VALUE_HEAD, true>>;
  static constexpr int SCORE_STRIDE = sums_stride(KEYS);
  static constexpr int WEIGHT_STRIDE = KEYS + LENGTH;
  static constexpr int OUTPUT_STRIDE = sums_stride(VALUE_HEAD);

  struct Tiles {
    T queries[CopyQ::SIZE];
    T keys[CopyK::SIZE];
    T values[CopyV::SIZE];
    T weights[QUERIES * WEIGHT_STRIDE];
    float scores[QUERIES * SCORE_STRIDE];
  };
  struct Lds {
    union {
      Tiles tiles;
      float output[QUERIES * OUTPUT_STRIDE];
    };
    float row_factors[QUERIES];
  };
  static constexpr int LDS_BYTES = sizeof(Lds);

  // Starts the copy of rows `first` onward, with zeros past the last row and the last column.
  template <class Copy, class Fetch>
  static ROCM_EP_INLINE void issue_rows(Copy& copy, T* tile, Index first, Index rows, int columns, Fetch fetch) {
    copy.issue(
        tile, [&](int pass) { return first + Copy::row(pass) < rows && Copy::chunk(pass) * LENGTH < columns; },
        [&](int pass) { return fetch(first + Copy::row(pass), Copy::chunk(pass)); });
    Transport::end_group();
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    Lds& lds = *reinterpret_cast<Lds*>(WaveTile<Atom, 16, 16>::lds());
    Tiles& tiles = lds.tiles;
    const u32 blocks_down = ceil_div(p.queries, QUERIES);
    const Index batch = blockIdx.x / blocks_down;
    const Index top = static_cast<Index>(blockIdx.x % blocks_down) * QUERIES;

    CopyQ copy_q;
    CopyK copy_k;
    CopyV copy_v;
    const auto query_line = p.query_line(batch);
    const auto key_line = p.key_line(batch);
    const auto value_line = p.value_line(batch);
    const auto issue_keys = [&](Index first) {
      issue_rows(copy_k, tiles.keys, first, p.keys, Problem::HEAD,
                 [&](Index row, int chunk) { return p.key(key_line, row, chunk); });
    };
    issue_rows(copy_q, tiles.queries, top, p.queries, Problem::HEAD,
               [&](Index row, int chunk) { return p.query(query_line, row, chunk); });
    issue_keys(0);
    copy_q.commit(tiles.queries);
    copy_k.commit(tiles.keys);

    const int wave_top = threadIdx.x / WAVE / WAVES_ACROSS * WAVE_ROWS;
    const int wave_across = threadIdx.x / WAVE % WAVES_ACROSS;
    const int row = threadIdx.x / ROW_THREADS, row_thread = threadIdx.x % ROW_THREADS;
    const Index query = lesser<Index>(top + row, p.queries - 1);
    float peak = -infinity<float>(), total = 0;
    WaveTile<Atom, WAVE_ROWS, WAVE_COLUMNS> output;

#pragma unroll 1
    for (Index first = 0; first < p.keys; first += KEYS) {
      const auto column_at = [&](int i) { return (row_thread + i / RUN * ROW_THREADS) * RUN + i % RUN; };
      const auto key_at = [&](int i) { return first + column_at(i); };
      const bool more = first + KEYS < p.keys;
      if (first > 0) __syncthreads();  // every wave is done with the last values
      issue_rows(copy_v, tiles.values, first, p.keys, Problem::VALUE_HEAD,
                 [&](Index key, int chunk) { return p.value(value_line, key, chunk); });
      typename Problem::Inputs_score inputs[THREAD_KEYS];
#pragma unroll
      for (int i = 0; i < THREAD_KEYS; ++i) inputs[i] = p.score_inputs(batch, query, lesser<Index>(key_at(i), p.keys - 1));
      Transport::template wait<1>();
      __syncthreads();

      WaveTile<Atom, WAVE_ROWS, WAVE_KEYS> products;
      products.template multiply<HEAD, CopyQ::STRIDE, CopyK::STRIDE, false>(
          tiles.queries + wave_top * CopyQ::STRIDE, tiles.keys + wave_across * WAVE_KEYS * CopyK::STRIDE);
      products.spill(tiles.scores + wave_top * SCORE_STRIDE + wave_across * WAVE_KEYS, SCORE_STRIDE);
      copy_v.commit(tiles.values);
      __syncthreads();
      if (more) {
        issue_keys(first + KEYS);
      } else {
        Transport::end_group();
      }

      float scores[THREAD_KEYS];
      float new_peak = peak;
      Vec<float, RUN> run;
#pragma unroll
      for (int i = 0; i < THREAD_KEYS; ++i) {
        if (i % RUN == 0) run = load<RUN>(tiles.scores + row * SCORE_STRIDE + column_at(i));
        const Vec<float, 1> product = {run.at[i % RUN]};
        const float score = p.score(inputs[i], batch, query, lesser<Index>(key_at(i), p.keys - 1), product).at[0];
        scores[i] = key_at(i) < p.keys ? score : -infinity<float>();
        new_peak = fmaxf(new_peak, scores[i]);
      }
      new_peak = combine_over<ROW_THREADS>(new_peak, [](float a, float b) { return fmaxf(a, b); });
      // While every key so far is masked out, the weights must come out as zeros and not as NaN.
      const float offset = new_peak == -infinity<float>() ? 0.0f : new_peak;
      const float factor = exp2f((peak - offset) * LOG2_E);
      peak = new_peak;
      total *= factor;
#pragma unroll
      for (int i = 0; i < THREAD_KEYS; i += RUN) {
        Vec<T, RUN> weights;
#pragma unroll
        for (int k = 0; k < RUN; ++k) {
          weights.at[k] = narrow<T>(exp2f((scores[i + k] - offset) * LOG2_E));
          total += widen(weights.at[k]);  // as rounded, so that the weights that are used add up to one
        }
        store(tiles.weights + row * WEIGHT_STRIDE + column_at(i), weights);
      }
      if (row_thread == 0) lds.row_factors[row] = factor;
      Transport::template wait<1>();
      __syncthreads();

      if (wave_across < OUTPUT_WAVES) {
        output.for_each([&](int r, int, float& sum) { sum *= lds.row_factors[wave_top + r]; });
        output.template multiply<KEYS, WEIGHT_STRIDE, CopyV::STRIDE, true>(tiles.weights + wave_top * WEIGHT_STRIDE,
                                                                         tiles.values + wave_across * WAVE_COLUMNS);
      }
      if (more) copy_k.commit(tiles.keys);
    }

    total = combine_over<ROW_THREADS>(total, [](float a, float b) { return a + b; });
    Transport::template wait<0>();
    __syncthreads();
    if (wave_across < OUTPUT_WAVES)
      output.spill(lds.output + wave_top * OUTPUT_STRIDE + wave_across * WAVE_COLUMNS, OUTPUT_STRIDE);
    __syncthreads();

    if (top + row >= p.queries) return;
    constexpr int WIDTH = Problem::WIDTH;
    const bool zeros = p.keys == 0 || (Problem::ZERO_UNDEFINED_ROWS && !(total > 0));
    const float scale = 1.0f / total;
    for (int vector = row_thread; vector < Problem::VALUE_HEAD / WIDTH; vector += ROW_THREADS) {
      Vec<float, WIDTH> result = load<WIDTH>(lds.output + row * OUTPUT_STRIDE + vector * WIDTH);
#pragma unroll
      for (float& value : result.at) value = zeros ? 0.0f : value * scale;
      p.store(p.store_inputs(batch, query, vector), batch, query, vector, result);
    }
  }
};

}  // namespace rocm_ep
