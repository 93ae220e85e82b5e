// softmax(score(Q K^T)) V in one kernel, a tile of keys at a time, with a running maximum and sum.
//
// A Problem gives the sizes `queries` and `keys`, the constants HEAD and VALUE_HEAD, and these hooks:
//   query_line(batch), query(line, row, chunk), and the same for `key` and `value`
//     if KEYS_TRANSPOSED, a row of `key` is one feature, and its chunks run along the keys
//   score_inputs(batch, query, key), score(inputs, batch, query, key, product)    scale and mask
//     if IN_BASE_TWO, the score is log2(e) times as large
//   first_key(batch, query), end_key(batch, query)    if HIDES_KEYS: the score of any key outside them is -infinity
//   sink(batch, query)    if HAS_SINK: the score of one more key, whose value is zero
//   store_inputs(batch, query, vector), store(inputs, batch, query, vector, values)
#pragma once
#include "softmax_sums.cuh"
#include "tile.cuh"
#include "wave.cuh"

namespace rocm_ep {

// The atom, arranged so that a lane's sums lie in few rows. ROW_LANES lanes share a row, and are LANE_STEP apart.
template <class Atom, class = bool>
struct ByRows : Atom {
  static constexpr int ROWS = Atom::SUMS / 4, ROW_LANES = 4, LANE_STEP = 1;
  static ROCM_EP_INLINE int own_row(int i) { return Atom::row(0, i) / 8; }
};
// Where a lane's sums lie in one column, swapping the operands transposes the product.
template <class Atom>
struct ByRows<Atom, decltype(!Atom::SYMMETRIC)> : Atom {
  static constexpr int ROWS = 1, ROW_LANES = WAVE / 16, LANE_STEP = 16;
  static ROCM_EP_INLINE int own_row(int) { return 0; }
  static ROCM_EP_INLINE int row(int lane, int i) { return Atom::column(lane, i); }
  static ROCM_EP_INLINE int column(int lane, int i) { return Atom::row(lane, i); }
  static ROCM_EP_INLINE void multiply(typename Atom::Sums& sums, const typename Atom::Left& a, const typename Atom::Right& b) {
    Atom::multiply(sums, b, a);
  }
};

// Such an atom makes its sums into the next product's left operand in registers. For any other they pass through LDS.
template <class Atom, class = void>
constexpr bool CHAINS = false;
template <class Atom>
constexpr bool CHAINS<Atom, decltype(void(&Atom::as_left))> = true;

// Each wave has queries of its own, or, where those are few, a share of each tile's keys.
template <class Problem, class PlainAtom, class Transport, int QUERIES, int KEYS, int WAVES_DOWN, int WAVES_ACROSS>
struct Attention {
  using Atom = ByRows<PlainAtom>;
  using T = typename Atom::Element;
  using Index = typename Problem::Index;
  static constexpr int THREADS = WAVE * WAVES_DOWN * WAVES_ACROSS;
  static constexpr int LENGTH = CHUNK_LENGTH<T>;
  static constexpr int HEAD = ceil_div(Problem::HEAD, 16) * 16;
  static constexpr int VALUE_HEAD = ceil_div(Problem::VALUE_HEAD, 16) * 16;
  static constexpr int WAVE_ROWS = QUERIES / WAVES_DOWN;
  static constexpr int WAVE_KEYS = KEYS / WAVES_ACROSS;
  static constexpr int OUTPUT_STRIDE = sums_stride(VALUE_HEAD);

  template <class Fetched, int ROWS, int COLUMNS, bool ACROSS_K = false>
  using Copy = TileCopy<T, Fetched, Transport, ROWS, COLUMNS, THREADS, lie_for<Atom, Transport>(COLUMNS, ACROSS_K)>;
  using CopyQ = Copy<typename Problem::Fetched_query, QUERIES, HEAD>;
  static constexpr bool TRANSPOSED = Problem::KEYS_TRANSPOSED;
  using CopyK = Copy<typename Problem::Fetched_key, TRANSPOSED ? HEAD : KEYS, TRANSPOSED ? KEYS : HEAD, TRANSPOSED>;
  using CopyV = Copy<typename Problem::Fetched_value, KEYS, VALUE_HEAD, true>;
  using Weights = TileCopy<T, void, StagedTransport, QUERIES, KEYS, THREADS, Lie::padded>;
  using Scores = WaveTile<Atom, WAVE_ROWS, WAVE_KEYS>;
  using Output = WaveTile<Atom, WAVE_ROWS, VALUE_HEAD>;
  static constexpr int DOWN = Scores::DOWN;

  // A row's weights so far are exp(score - peak), and add up to its total.
  struct Rows {
    float peaks[DOWN][Atom::ROWS], totals[DOWN][Atom::ROWS];
  };
  // The peak follows a row's largest score only in steps of at least this, so the output seldom has to be scaled.
  static constexpr float SLACK = 4;

  static constexpr int KEYS_START = CopyQ::SIZE, VALUES_START = KEYS_START + CopyK::SIZE;
  static constexpr int WEIGHTS_START = VALUES_START + CopyV::SIZE;
  // They reach the epilogue in slices, each with 16 rows of every wave.
  static constexpr int SLICE_ROWS = 16 * WAVES_DOWN;
  struct Results {
    float sums[WAVES_ACROSS][SLICE_ROWS * OUTPUT_STRIDE];
    float peaks[WAVES_ACROSS][SLICE_ROWS], totals[WAVES_ACROSS][SLICE_ROWS];
  };
  static constexpr int LDS_BYTES = greater((WEIGHTS_START + (CHAINS<Atom> ? 0 : Weights::SIZE)) * sizeof(T), sizeof(Results));

  static ROCM_EP_INLINE int lane() { return threadIdx.x % WAVE; }
  static ROCM_EP_INLINE int wave_top() { return threadIdx.x / WAVE / WAVES_ACROSS * WAVE_ROWS; }
  static ROCM_EP_INLINE int wave_across() { return threadIdx.x / WAVE % WAVES_ACROSS; }

  // Starts the copy of rows `first` onward, with zeros past the last row and the last column.
  template <class Copier, class Fetch>
  static ROCM_EP_INLINE void issue_rows(Copier& copy, T* tile, Index first, Index rows, Index columns, Fetch fetch) {
    copy.issue(
        tile, [&](int pass) { return first + Copier::row(pass) < rows && Copier::chunk(pass) * LENGTH < columns; },
        [&](int pass) { return fetch(first + Copier::row(pass), Copier::chunk(pass)); });
    Transport::end_group();
    keep_order();
  }

  template <class Combine>
  static ROCM_EP_INLINE float over_row(float value, Combine combine) {
#pragma unroll
    for (int lanes = 1; lanes < Atom::ROW_LANES; lanes *= 2) value = combine(value, shuffle_xor(value, lanes * Atom::LANE_STEP));
    return value;
  }

  // While every key so far is masked out, the weights must come out as zeros and not as NaN.
  static ROCM_EP_INLINE float offset_for(float peak) { return peak == -infinity<float>() ? 0.0f : peak; }
  static ROCM_EP_INLINE float weight(float score, float offset) {
    return quick_exp2(Problem::IN_BASE_TWO ? score - offset : (score - offset) * LOG2_E);
  }

  // Turns scores into weights, and brings the output so far to their scale.
  static ROCM_EP_INLINE void weigh(Scores& scores, Rows& rows, Output& output) {
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int own = 0; own < Atom::ROWS; ++own) {
        const auto along_row = [&](auto& atoms, auto visit) {
#pragma unroll
          for (auto& atom : atoms)
#pragma unroll
            for (int s = 0; s < Atom::SUMS; ++s)
              if (Atom::own_row(s) == own) visit(atom.at[s]);
        };
        float &peak = rows.peaks[i][own], &total = rows.totals[i][own];
        float largest = -infinity<float>();
        along_row(scores.sums[i], [&](float score) { largest = fmaxf(largest, score); });
        largest = over_row(largest, [](float a, float b) { return fmaxf(a, b); });
        if (largest - peak > SLACK) {
          const float factor = weight(peak, largest);
          peak = largest;
          total *= factor;
          along_row(output.sums[i], [&](float& sum) { sum *= factor; });
        }
        const float offset = offset_for(peak);
        along_row(scores.sums[i], [&](float& score) { score = weight(score, offset); });
        // Rounded as the product will take them, so that the weights that it uses add up to one.
        if constexpr (!CHAINS<Atom>) along_row(scores.sums[i], [&](float& score) { total += score = widen(narrow<T>(score)); });
      }
  }

  // The keys that any of the block's queries may see, from the start of a tile.
  static ROCM_EP_INLINE Vec<Index, 2> visible_keys(const Problem& p, Index batch, Index top) {
    if constexpr (Problem::HIDES_KEYS) {
      i64 first = p.keys, end = 0;
#pragma unroll
      for (int row = 0; row < QUERIES; row += WAVE) {
        const Index query = lesser<Index>(top + (row + lane()) % QUERIES, p.queries - 1);
        first = lesser(first, p.first_key(batch, query));
        end = greater(end, p.end_key(batch, query));
      }
      return {{combine_over<WAVE>(Index(first), [](Index a, Index b) { return lesser(a, b); }) / KEYS * KEYS,
               combine_over<WAVE>(Index(end), [](Index a, Index b) { return greater(a, b); })}};
    } else {
      return {{0, p.keys}};
    }
  }

  static ROCM_EP_INLINE void attend(const Problem& p, Index batch, Index top, Rows& rows, Output& output) {
    T* const queries = reinterpret_cast<T*>(Output::lds());
    T *const keys = queries + KEYS_START, *const values = queries + VALUES_START;
    const int wave_left = wave_across() * WAVE_KEYS;
    T* const weights = queries + WEIGHTS_START + Weights::at(wave_top(), wave_left);
    const auto query_line = p.query_line(batch);
    const auto key_line = p.key_line(batch);
    const auto value_line = p.value_line(batch);
    const Vec<Index, 2> visible = visible_keys(p, batch, top);
    const Index end = visible.at[1];

    CopyQ copy_q;
    CopyK copy_k;
    CopyV copy_v;
    const auto issue_keys = [&](Index first) {
      const Index first_chunk = TRANSPOSED ? first / LENGTH : 0;
      issue_rows(copy_k, keys, TRANSPOSED ? 0 : first, TRANSPOSED ? Problem::HEAD : end, TRANSPOSED ? end - first : Problem::HEAD,
                 [&](Index row, int chunk) { return p.key(key_line, row, first_chunk + chunk); });
    };
    issue_rows(copy_q, queries, top, p.queries, Problem::HEAD, [&](Index row, int chunk) { return p.query(query_line, row, chunk); });
    issue_keys(visible.at[0]);
    copy_q.commit(queries);
    copy_k.commit(keys);

    // The values arrive while the scores are worked out, and the next keys while the values are added up.
#pragma unroll 1
    for (Index first = visible.at[0]; first < end; first += KEYS) {
      Transport::template wait<0>();
      __syncthreads();
      issue_rows(copy_v, values, first, end, Problem::VALUE_HEAD, [&](Index key, int chunk) { return p.value(value_line, key, chunk); });
      Scores scores;
      scores.template multiply<HEAD, CopyQ, CopyK, TRANSPOSED>(queries + CopyQ::at(wave_top(), 0),
                                                               keys + (TRANSPOSED ? CopyK::at(0, wave_left) : CopyK::at(wave_left, 0)));
      scores.for_each([&](int row, int column, float& score) {
        const Index query = lesser<Index>(top + wave_top() + row, p.queries - 1);
        const Index key = lesser<Index>(first + wave_left + column, p.keys - 1);
        score = p.score(p.score_inputs(batch, query, key), batch, query, key, {score}).at[0];
      });
      if (first + KEYS > p.keys) {
        const int own = Atom::column(lane(), 0), left = static_cast<int>(p.keys - first) - wave_left - own;
        scores.for_each([&](int, int column, float& score) { score = column - own < left ? score : -infinity<float>(); });
      }
      weigh(scores, rows, output);
      if constexpr (!CHAINS<Atom>)
        scores.for_each([&](int row, int column, float weight) { weights[Weights::at(row, column)] = narrow<T>(weight); });
      copy_v.commit(values);

      Transport::template wait<0>();
      __syncthreads();
      issue_keys(first + KEYS);
      const T* const own_values = values + CopyV::at(wave_left, 0);
      if constexpr (CHAINS<Atom>) {
#pragma unroll
        for (int j = 0; j < Scores::ACROSS; ++j) {
          typename Atom::Left left[DOWN];
#pragma unroll
          for (int i = 0; i < DOWN; ++i) left[i] = Atom::as_left(scores.sums[i][j], rows.totals[i]);
          output.template accumulate<CopyV, true>(left, own_values, 16 * j);
        }
      } else {
        output.template multiply<WAVE_KEYS, Weights, CopyV, true>(weights, own_values);
      }
      output.settle_all();
      copy_k.commit(keys);
    }
    Transport::template wait<0>();
  }

  static ROCM_EP_INLINE void hand_over(const Rows& rows, const Output& output, int slice, Results& results) {
    const int first_row = wave_top() / DOWN;
    output.spill_row(slice, results.sums[wave_across()] + first_row * OUTPUT_STRIDE, OUTPUT_STRIDE);
#pragma unroll
    for (int own = 0; own < Atom::ROWS; ++own) {
      const float total = over_row(rows.totals[slice][own], [](float a, float b) { return a + b; });
      if (lane() / Atom::LANE_STEP % Atom::ROW_LANES != 0) continue;
      const int row = first_row + 8 * own + Atom::row(lane(), 0);
      results.peaks[wave_across()][row] = rows.peaks[slice][own];
      results.totals[wave_across()][row] = total;
    }
  }

  // Merges what the waves that shared the keys have found.
  static ROCM_EP_INLINE Vec<float, Problem::WIDTH> result(const Problem& p, const Results& results, Index batch, Index query, int row, int vector) {
    float peak = -infinity<float>(), total = 0;
#pragma unroll
    for (const auto& peaks : results.peaks) peak = fmaxf(peak, peaks[row]);
    Vec<float, Problem::WIDTH> sums = {};
#pragma unroll
    for (int wave = 0; wave < WAVES_ACROSS; ++wave) {
      const float factor = WAVES_ACROSS == 1 ? 1.0f : weight(results.peaks[wave][row], offset_for(peak));
      const auto part = load<Problem::WIDTH>(results.sums[wave] + row * OUTPUT_STRIDE + vector * Problem::WIDTH);
      total += factor * results.totals[wave][row];
#pragma unroll
      for (int i = 0; i < Problem::WIDTH; ++i) sums.at[i] += factor * part.at[i];
    }
    return SoftmaxSums<Problem::WIDTH, Problem::IN_BASE_TWO>{peak, total, sums}.finish(p, batch, query);
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    const u32 blocks_down = ceil_div(p.queries, QUERIES);
    const Index batch = blockIdx.x / blocks_down;
    const Index top = static_cast<Index>(blockIdx.x % blocks_down) * QUERIES;
    Rows rows = {};
#pragma unroll
    for (auto& own : rows.peaks)
#pragma unroll
      for (float& peak : own) peak = -infinity<float>();
    Output output;
    attend(p, batch, top, rows, output);

    Results& results = *reinterpret_cast<Results*>(Output::lds());
#pragma unroll 1
    for (int slice = 0; slice < DOWN; ++slice) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < DOWN; ++i)
        if (i == slice) hand_over(rows, output, i, results);
      __syncthreads();
      constexpr u32 VECTORS = Problem::VALUE_HEAD / Problem::WIDTH;
      for (u32 item = threadIdx.x; item < SLICE_ROWS * VECTORS; item += THREADS) {
        const u32 row = item / VECTORS, vector = item % VECTORS;
        const Index query = top + row / 16 * WAVE_ROWS + 16 * slice + row % 16;
        if (query >= p.queries) break;
        p.store(p.store_inputs(batch, query, vector), batch, query, vector, result(p, results, batch, query, row, vector));
      }
    }
  }
};

}  // namespace rocm_ep
