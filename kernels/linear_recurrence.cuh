// Linear attention: all of a sequence's tokens in one launch, with each head's state in registers throughout.
//
// A chain is one head of one sequence, and its state is a matrix of DEPTH keys by `columns` values. The columns never
// meet, so a few lanes take each. For every token, a column s becomes
//   s *= decay;  s += key * rate * (value - s . key);  and then gives s . query for each of READERS queries.
// Without IS_DELTA it adds just key * value.
//
// A Problem gives the sizes `tokens`, `heads`, `columns` and `kept`; the constants DEPTH, WIDTH, READERS, IS_DELTA,
// HAS_HISTORY and IS_VALUE_MAJOR; the types Output and State; and these hooks, whose vectors are WIDTH keys long:
//   first_line(chain, column), first(line, vector)
//   key_line(chain), key(line, token, vector), and likewise decay
//   query_line(chain), query(line, token, reader, vector)
//   value(chain, token, column), rate(chain, token)
// It also gives `output`, as [sequence][token][head][READERS][column]; `last`, a state for each chain; and `history`,
// which is the same for each of the last `kept` tokens.
#pragma once
#include "convert.cuh"
#include "wave.cuh"

namespace rocm_ep {

// LANES threads share a column.
template <class Problem, int THREADS, int LANES>
struct LinearRecurrence {
  using Index = typename Problem::Index;
  using State = typename Problem::State;
  static constexpr int DEPTH = Problem::DEPTH, WIDTH = Problem::WIDTH, VECTORS = DEPTH / WIDTH;
  static constexpr int HELD = ceil_div(VECTORS, LANES), LDS_BYTES = 0;

  // A lane's share of a vector of DEPTH, and zeros past the end.
  struct Share {
    Vec<float, WIDTH> slots[HELD];
  };

  struct Token {
    Share key, decay, query;
    float value, rate;
  };

  static ROCM_EP_INLINE int vector_at(int slot) { return static_cast<int>(threadIdx.x % LANES) + slot * LANES; }
  static ROCM_EP_INLINE bool holds(int slot) { return VECTORS % LANES == 0 || vector_at(slot) < VECTORS; }

  template <class Fetch>
  static ROCM_EP_INLINE Share gather(Fetch fetch) {
    Share share = {};
#pragma unroll
    for (int slot = 0; slot < HELD; ++slot)
      if (holds(slot)) share.slots[slot] = fetch(vector_at(slot));
    return share;
  }

  static ROCM_EP_INLINE float dot(const Share& a, const Share& b) {
    Vec<float, WIDTH> sums = {};
#pragma unroll
    for (int i = 0; i < HELD * WIDTH; ++i)
      sums.at[i % WIDTH] = fmaf(a.slots[i / WIDTH].at[i % WIDTH], b.slots[i / WIDTH].at[i % WIDTH], sums.at[i % WIDTH]);
#pragma unroll
    for (int i = 1; i < WIDTH; ++i) sums.at[0] += sums.at[i];
    return combine_over<LANES>(sums.at[0], [](float x, float y) { return x + y; });
  }

  static ROCM_EP_INLINE void advance(Share& state, const Token& token) {
#pragma unroll
    for (int i = 0; i < HELD * WIDTH; ++i) state.slots[i / WIDTH].at[i % WIDTH] *= token.decay.slots[i / WIDTH].at[i % WIDTH];
    const float change = Problem::IS_DELTA ? token.rate * (token.value - dot(state, token.key)) : token.value;
#pragma unroll
    for (int i = 0; i < HELD * WIDTH; ++i) {
      float& element = state.slots[i / WIDTH].at[i % WIDTH];
      if (holds(i / WIDTH)) element = fmaf(token.key.slots[i / WIDTH].at[i % WIDTH], change, element);
    }
  }

  static ROCM_EP_INLINE void save(const Problem& p, const Share& state, State* matrix, Index column) {
#pragma unroll
    for (int i = 0; i < HELD * WIDTH; ++i) {
      const Index key = vector_at(i / WIDTH) * WIDTH + i % WIDTH;
      const Index offset = Problem::IS_VALUE_MAJOR ? column * DEPTH + key : key * p.columns + column;
      if (holds(i / WIDTH)) matrix[offset] = narrow<State>(state.slots[i / WIDTH].at[i % WIDTH]);
    }
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    const Index parts = (p.columns + THREADS / LANES - 1) / (THREADS / LANES), chain = blockIdx.x / parts;
    const Index wanted = blockIdx.x % parts * (THREADS / LANES) + threadIdx.x / LANES;
    const Index column = lesser(wanted, p.columns - 1), chains = gridDim.x / parts;
    const auto firsts = p.first_line(chain, column);
    const auto keys = p.key_line(chain);
    const auto decays = p.decay_line(chain);
    const auto queries = p.query_line(chain);
    const auto fetch_query = [&](Index token, int reader) {
      return gather([&](int vector) { return p.query(queries, token, reader, vector); });
    };
    const auto fetch = [&](Index token) {
      return Token{gather([&](int vector) { return p.key(keys, token, vector); }),
                   gather([&](int vector) { return p.decay(decays, token, vector); }), fetch_query(token, 0),
                   p.value(chain, token, column), p.rate(chain, token)};
    };

    Share state = gather([&](int vector) { return p.first(firsts, vector); });
    Token next = {};
    if (p.tokens > 0) next = fetch(0);
#pragma unroll 1
    for (Index token = 0; token < p.tokens; ++token) {
      const Token now = next;
      // On its way during this token's arithmetic. Under a branch, it would be awaited at once.
      next = fetch(lesser(token + 1, p.tokens - 1));
      advance(state, now);
      const Index row = ((chain / p.heads * p.tokens + token) * p.heads + chain % p.heads) * Problem::READERS;
#pragma unroll 1
      for (int reader = 0; reader < Problem::READERS; ++reader) {
        const float sum = dot(state, reader == 0 ? now.query : fetch_query(token, reader));
        if (threadIdx.x % LANES == 0 && wanted < p.columns)
          p.output[(row + reader) * p.columns + column] = narrow<typename Problem::Output>(sum);
      }
      if constexpr (Problem::HAS_HISTORY) {
        const Index slot = token + p.kept - p.tokens;
        if (slot >= 0 && wanted < p.columns) save(p, state, p.history + (slot * chains + chain) * DEPTH * p.columns, column);
      }
    }
    if (wanted < p.columns) save(p, state, p.last + chain * DEPTH * p.columns, column);
  }
};

}  // namespace rocm_ep
