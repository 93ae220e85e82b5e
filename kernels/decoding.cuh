// Attention for a few queries, whose time is that of reading the keys and values once.
//
// It takes the Problem of attention.cuh, with KEYS_TRANSPOSED false, and with these too:
//   splits      the blocks that may share the keys of ROWS queries. As many take part as the visible keys can occupy.
//   partial     room for the sums of each block, and `arrivals`, a counter for each set of blocks
#pragma once
#include "softmax_sums.cuh"
#include "tile_copy.cuh"
#include "wave.cuh"

namespace rocm_ep {

// A group of LANES threads shares a key's features, and has DEPTH keys and values in flight.
template <class Problem, class T, int THREADS, int ROWS, int LANES, int DEPTH>
struct Decoding {
  using Index = typename Problem::Index;
  static constexpr int LENGTH = CHUNK_LENGTH<T>;
  static constexpr int PARTS = ceil_div(greater(Problem::HEAD, Problem::VALUE_HEAD), LANES * LENGTH);
  static constexpr int FEATURES = PARTS * LENGTH;  // of a lane
  static constexpr int GROUPS = THREADS / LANES, STEP = GROUPS * DEPTH, WAVES = THREADS / WAVE;
  static constexpr int WIDTH = Problem::WIDTH, VECTORS = Problem::VALUE_HEAD / WIDTH;
  // Handing sums in takes about as long as a step, so this many keys are left to one block.
  static constexpr int MOST_UNSPLIT_KEYS = 2 * STEP;

  // In memory a row's sums are followed by its peak and its total.
  static constexpr int QUAD = CHUNK_LENGTH<float>;
  static constexpr int SUMS = LANES * FEATURES, RECORD = SUMS + QUAD;
  static constexpr int LDS_BYTES = WAVES * ROWS * RECORD * sizeof(float) + sizeof(Chunk);

  template <int N>
  using Sums = SoftmaxSums<N, Problem::IN_BASE_TWO>;
  using Features = Vec<float, FEATURES>;
  using Rows = Sums<FEATURES>[ROWS];

  static ROCM_EP_INLINE int lane() { return threadIdx.x % LANES; }
  static ROCM_EP_INLINE int group() { return threadIdx.x / LANES; }
  static ROCM_EP_INLINE int feature(int i) { return (i / LENGTH * LANES + lane()) * LENGTH + i % LENGTH; }
  static ROCM_EP_INLINE float* lds_record(int wave, int row) {
    return reinterpret_cast<float*>(shared_memory + 1) + (wave * ROWS + row) * RECORD;
  }
  static ROCM_EP_INLINE float* partial_record(const Problem& p, u32 block, int row) { return p.partial + (block * ROWS + row) * RECORD; }

  // This lane's part of a head of SIZE, with zeros past its end.
  template <class Fetched, int SIZE>
  struct Head {
    static constexpr int CHUNKS = ceil_div(SIZE, LENGTH);
    Held<Fetched> parts[PARTS];

    template <class Fetch>
    ROCM_EP_INLINE void start(bool exists, Fetch fetch) {
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        const int chunk = part * LANES + lane();
        parts[part].start(exists && chunk < CHUNKS, [&] { return fetch(lesser(chunk, CHUNKS - 1)); });
      }
    }

    ROCM_EP_INLINE Features features() const {
      Features result;
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        const auto chunk = bit_cast<Vec<T, LENGTH>>(parts[part].template chunk<T>(0));
#pragma unroll
        for (int i = 0; i < LENGTH; ++i) result.at[part * LENGTH + i] = widen(chunk.at[i]);
      }
      return result;
    }
  };

  // The first and the end of the keys that any of the block's queries may see.
  static ROCM_EP_INLINE Vec<Index, 2> visible_keys(const Problem& p, Index batch, Index top) {
    if constexpr (Problem::HIDES_KEYS) {
      i64 first = p.keys, end = 0;
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const Index query = lesser<Index>(top + row, p.queries - 1);
        first = lesser(first, p.first_key(batch, query));
        end = greater(end, p.end_key(batch, query));
      }
      return {{Index(first), Index(greater(first, end))}};
    } else {
      return {{0, p.keys}};
    }
  }

  static ROCM_EP_INLINE void attend(const Problem& p, Index batch, Index top, Index first, Index end, Rows& rows) {
    const auto query_line = p.query_line(batch);
    const auto key_line = p.key_line(batch);
    const auto value_line = p.value_line(batch);
    const auto query_at = [&](int row) { return lesser<Index>(top + row, p.queries - 1); };
    Head<typename Problem::Fetched_query, Problem::HEAD> queries[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row) queries[row].start(true, [&](int chunk) { return p.query(query_line, query_at(row), chunk); });

#pragma unroll 1
    for (; first < end; first += STEP) {
      const auto exists = [&](int i) { return first + i * GROUPS + group() < end; };
      const auto key_at = [&](int i) { return lesser<Index>(first + i * GROUPS + group(), end - 1); };
      Head<typename Problem::Fetched_key, Problem::HEAD> keys[DEPTH];
      Head<typename Problem::Fetched_value, Problem::VALUE_HEAD> values[DEPTH];
#pragma unroll
      for (int i = 0; i < DEPTH; ++i) keys[i].start(true, [&](int chunk) { return p.key(key_line, key_at(i), chunk); });
#pragma unroll
      for (int i = 0; i < DEPTH; ++i) values[i].start(exists(i), [&](int chunk) { return p.value(value_line, key_at(i), chunk); });

      float scores[ROWS][DEPTH];
#pragma unroll
      for (int i = 0; i < DEPTH; ++i) {
        const Features key = keys[i].features();
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
          const auto inputs = p.score_inputs(batch, query_at(row), key_at(i));
          const Features query = queries[row].features();
          float product = 0;
#pragma unroll
          for (int f = 0; f < FEATURES; ++f) product = fmaf(query.at[f], key.at[f], product);
          product = combine_over<LANES>(product, [](float a, float b) { return a + b; });
          const float score = p.score(inputs, batch, query_at(row), key_at(i), {product}).at[0];
          scores[row][i] = exists(i) ? score : -infinity<float>();
        }
      }
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        float peak = scores[row][0];
#pragma unroll
        for (int i = 1; i < DEPTH; ++i) peak = fmaxf(peak, scores[row][i]);
        rows[row].raise_peak(peak);
      }
#pragma unroll
      for (int i = 0; i < DEPTH; ++i) {
        const Features value = values[i].features();
#pragma unroll
        for (int row = 0; row < ROWS; ++row) rows[row].add({scores[row][i], 1.0f, value});
      }
    }
  }

  // Merges the sums of the lanes that are STRIDE apart, within each run of SPAN.
  template <int STRIDE, int SPAN, int N>
  static ROCM_EP_INLINE void share(Sums<N>& own) {
    const auto over_lanes = [](float value, auto combine) {
#pragma unroll
      for (int distance = STRIDE; distance < SPAN; distance *= 2) value = combine(value, shuffle_xor(value, distance));
      return value;
    };
    const auto plus = [](float a, float b) { return a + b; };
    own.raise_peak(over_lanes(own.peak, [](float a, float b) { return fmaxf(a, b); }));
    own.total = over_lanes(own.total, plus);
#pragma unroll
    for (float& sum : own.sums.at) sum = over_lanes(sum, plus);
  }

  // Leaves in LDS what each wave's groups have found together.
  static ROCM_EP_INLINE void publish(Rows& rows) {
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      Sums<FEATURES>& own = rows[row];
      share<LANES, WAVE>(own);
      if (threadIdx.x % WAVE >= LANES) continue;
      float* const record = lds_record(threadIdx.x / WAVE, row);
#pragma unroll
      for (int i = 0; i < FEATURES; i += QUAD)
        store(record + feature(i), Vec<float, QUAD>{{own.sums.at[i], own.sums.at[i + 1], own.sums.at[i + 2], own.sums.at[i + 3]}});
      if (lane() == 0) store(record + SUMS, Vec<float, 2>{{own.peak, own.total}});
    }
    __syncthreads();
  }

  // One vector of a row, over all the block's waves.
  template <int N>
  static ROCM_EP_INLINE Sums<N> collect(int row, int vector) {
    Sums<N> merged;
#pragma unroll
    for (int wave = 0; wave < WAVES; ++wave) merged.peak = fmaxf(merged.peak, lds_record(wave, row)[SUMS]);
#pragma unroll
    for (int wave = 0; wave < WAVES; ++wave) {
      const float* const record = lds_record(wave, row);
      merged.add({record[SUMS], record[SUMS + 1], load<N>(record + vector * N)});
    }
    return merged;
  }

  // Hands in this block's sums, and says whether it was the last of the `sharers` to do so.
  static ROCM_EP_INLINE bool hand_in(const Problem& p, u32 set, u32 sharers) {
    constexpr u32 QUADS = SUMS / QUAD;
    for (u32 item = threadIdx.x; item < ROWS * QUADS; item += THREADS) {
      const int row = item / QUADS, vector = item % QUADS;
      const Sums<QUAD> merged = collect<QUAD>(row, vector);
      float* const record = partial_record(p, blockIdx.x, row);
      store(record + vector * QUAD, merged.sums);
      if (vector == 0) store(record + SUMS, Vec<float, 2>{{merged.peak, merged.total}});
      __threadfence();
    }
    __syncthreads();
    u32* const arrived = reinterpret_cast<u32*>(shared_memory);
    if (threadIdx.x == 0) *arrived = atomicInc(p.arrivals + set, sharers - 1);
    __syncthreads();
    if (*arrived != sharers - 1) return false;
    __threadfence();
    return true;
  }

  // Stores what all the `sharers` have found. Each of MERGERS lanes takes the sums of certain blocks for one vector, so
  // the bits do not depend on which block came last.
  static ROCM_EP_INLINE void merge(const Problem& p, Index batch, Index top, u32 set, u32 sharers) {
    constexpr u32 MERGERS = 8, IN_FLIGHT = 4, ITEMS = ROWS * VECTORS;
#pragma unroll 1
    for (u32 first_item = 0; first_item < ITEMS; first_item += THREADS / MERGERS) {
      const u32 item = first_item + threadIdx.x / MERGERS, row = lesser(item, ITEMS - 1) / VECTORS, vector = item % VECTORS;
      const Index query = lesser<Index>(top + row, p.queries - 1);
      const auto inputs = p.store_inputs(batch, query, vector);
      Sums<WIDTH> merged;
#pragma unroll 1
      for (u32 first = threadIdx.x % MERGERS; first < sharers; first += MERGERS * IN_FLIGHT) {
        Sums<WIDTH> parts[IN_FLIGHT];
        float peak = -infinity<float>();
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; ++i) {
          const u32 split = first + i * MERGERS;
          const float* const record = partial_record(p, set * p.splits + split, row);
          if (split < sharers) parts[i] = {record[SUMS], record[SUMS + 1], load<WIDTH>(record + vector * WIDTH)};
        }
#pragma unroll
        for (const auto& part : parts) peak = fmaxf(peak, part.peak);
        merged.raise_peak(peak);
#pragma unroll
        for (const auto& part : parts) merged.add(part);
      }
      share<1, MERGERS>(merged);
      if (threadIdx.x % MERGERS == 0 && item < ITEMS && top + Index(row) < p.queries)
        p.store(inputs, batch, query, vector, merged.finish(p, batch, query));
    }
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    const u32 set = blockIdx.x / p.splits, split = blockIdx.x % p.splits, sets_down = ceil_div(p.queries, ROWS);
    const Index batch = set / sets_down, top = static_cast<Index>(set % sets_down) * ROWS;
    const Vec<Index, 2> visible = visible_keys(p, batch, top);
    const Index length = visible.at[1] - visible.at[0];
    const u32 steps = ceil_div(length, STEP), steps_each = length <= MOST_UNSPLIT_KEYS ? steps : (steps + p.splits - 1) / p.splits;
    const u32 sharers = steps_each == steps ? 1 : (steps + steps_each - 1) / steps_each;
    if (split >= sharers) return;

    Rows rows;
    const Index share = static_cast<Index>(steps_each) * STEP, first = visible.at[0] + static_cast<Index>(split) * share;
    attend(p, batch, top, first, lesser<Index>(first + share, visible.at[1]), rows);
    publish(rows);
    if (sharers > 1) {
      if (hand_in(p, set, sharers)) merge(p, batch, top, set, sharers);
      return;
    }
    for (u32 item = threadIdx.x; item < ROWS * VECTORS && top + Index(item / VECTORS) < p.queries; item += THREADS) {
      const Index query = top + item / VECTORS;
      const int vector = item % VECTORS;
      const auto inputs = p.store_inputs(batch, query, vector);
      p.store(inputs, batch, query, vector, collect<WIDTH>(item / VECTORS, vector).finish(p, batch, query));
    }
  }
};

}  // namespace rocm_ep
