// Reductions and pooling.
//
// A Problem gives the sizes `outputs` and `terms`, both in units of what one hook call covers; `sharing`, the
// power of two of threads that share an output; and these hooks:
//   term_line(output), term(line, position)          WIDTH values
//   store_inputs(output), store(inputs, output, results)
#pragma once
#include "math.cuh"
#include "wave.cuh"

namespace rocm_ep {

// A reducer turns each term into a State, and combines States in any order. `extend` takes a later term.
template <class T, class Combine>
struct ValueReducer {
  using State = T;
  using Result = T;
  static ROCM_EP_INLINE State lift(T term, i64) { return term; }
  static ROCM_EP_INLINE State combine(State a, State b) { return Combine::apply(a, b); }
  static ROCM_EP_INLINE State extend(State state, T term, i64) { return combine(state, term); }
  static ROCM_EP_INLINE Result result(State state) { return state; }
};

// Integers are added and multiplied unsigned, since C++ leaves signed overflow undefined.
template <class T>
ROCM_EP_INLINE auto wrapping(T value) {
  if constexpr (T(0.5) != 0) return value;
  else return static_cast<u64>(value);
}

struct Add {
  template <class T>
  static ROCM_EP_INLINE T apply(T a, T b) {
    return wrapping(a) + wrapping(b);
  }
};
struct Multiply {
  template <class T>
  static ROCM_EP_INLINE T apply(T a, T b) {
    return wrapping(a) * wrapping(b);
  }
};
struct Maximum {
  template <class T>
  static ROCM_EP_INLINE T apply(T a, T b) {
    return maximum(a, b);
  }
};
struct Minimum {
  template <class T>
  static ROCM_EP_INLINE T apply(T a, T b) {
    return minimum(a, b);
  }
};

// The position of the extreme term. As in NumPy, a NaN beats every number.
template <class T, bool LARGEST, bool LAST_OF_EQUALS>
struct PositionReducer {
  struct State {
    decltype(+T()) value;
    Vec<u32, 2> position;  // words, so that the struct has no padding to shuffle; -1 before any term
  };
  using Result = i64;
  static ROCM_EP_INLINE State lift(T term, i64 position) { return {term, bit_cast<Vec<u32, 2>>(position)}; }
  static ROCM_EP_INLINE Result result(State state) { return bit_cast<i64>(state.position); }
  static ROCM_EP_INLINE bool beats(State a, State b) {
    if (result(a) < 0 || result(b) < 0) return result(a) >= 0;
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    if (a.value == b.value || (a_nan && b_nan)) return (result(a) < result(b)) != LAST_OF_EQUALS;
    return a_nan || (!b_nan && (a.value > b.value) == LARGEST);
  }
  static ROCM_EP_INLINE bool is_beyond(T a, T b) { return (LARGEST ? a > b : a < b) | ((a != a) & (b == b)); }
  static ROCM_EP_INLINE State extend(State state, T term, i64 position) {
    const bool takes = LAST_OF_EQUALS ? !is_beyond(state.value, term) : is_beyond(term, state.value) | (result(state) < 0);
    return {takes ? term : state.value, bit_cast<Vec<u32, 2>>(takes ? position : result(state))};
  }
  // Member by member, since clang chooses between whole structs by their addresses, in scratch memory.
  static ROCM_EP_INLINE State combine(State a, State b) {
    const bool keeps_a = beats(a, b);
    return {keeps_a ? a.value : b.value, bit_cast<Vec<u32, 2>>(keeps_a ? result(a) : result(b))};
  }
};

// For terms that lie next to each other: up to LANES threads share an output, and each loads WIDTH terms at a time.
template <class Problem, class Reducer, int THREADS, int LANES>
struct ReduceRows {
  using Index = typename Problem::Index;
  using State = typename Reducer::State;
  static constexpr int LDS_BYTES = LANES > WAVE ? THREADS / WAVE * sizeof(State) : 0;

  static ROCM_EP_INLINE void run(const Problem& p) {
    const int lanes = p.sharing, rows = THREADS / lanes, lane = threadIdx.x & (lanes - 1);
    for (Index first = static_cast<Index>(blockIdx.x) * rows; first < p.outputs; first += static_cast<Index>(gridDim.x) * rows) {
      const Index output = first + threadIdx.x / lanes;
      const auto line = p.term_line(lesser<Index>(output, p.outputs - 1));
      State state = Reducer::lift(p.identity(), -1);
#pragma unroll 4
      for (Index position = lane; position < p.terms; position += lanes) {
        const auto terms = p.term(line, position);
#pragma unroll
        for (int i = 0; i < Problem::WIDTH; ++i)
          state = Reducer::extend(state, terms.at[i], position * Problem::WIDTH + i);
      }
      state = combine_over<LANES>(state, [](State a, State b) { return Reducer::combine(a, b); }, lanes);
      if (lane == 0 && output < p.outputs) p.store(p.store_inputs(output), output, {Reducer::result(state)});
    }
  }
};

// For outputs that lie next to each other: a thread keeps WIDTH of them, and up to SLICES threads share their terms.
template <class Problem, class Reducer, int THREADS, int SLICES, int UNROLL>
struct ReduceColumns {
  using Index = typename Problem::Index;
  using States = Vec<typename Reducer::State, Problem::WIDTH>;
  static constexpr int WIDTH = Problem::WIDTH;
  static constexpr int LDS_BYTES = SLICES > 1 ? THREADS * sizeof(States) : 0;

  static ROCM_EP_INLINE void run(const Problem& p) {
    const int slices = p.sharing, columns = THREADS / slices, slice = SLICES > 1 ? threadIdx.x / columns : 0;
    for (Index first = static_cast<Index>(blockIdx.x) * columns; first < p.outputs;
         first += static_cast<Index>(gridDim.x) * columns) {
      const Index output = first + (threadIdx.x & (columns - 1));
      const auto line = p.term_line(lesser<Index>(output, p.outputs - 1));
      States states;
#pragma unroll
      for (auto& state : states.at) state = Reducer::lift(p.identity(), -1);
#pragma unroll UNROLL
      for (Index position = slice; position < p.terms; position += slices) {
        const auto terms = p.term(line, position);
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) states.at[i] = Reducer::extend(states.at[i], terms.at[i], position);
      }
      if constexpr (SLICES > 1) combine_slices(states, slice, slices);
      if (slice == 0 && output < p.outputs) {
        Vec<typename Reducer::Result, WIDTH> results;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) results.at[i] = Reducer::result(states.at[i]);
        p.store(p.store_inputs(output), output, results);
      }
    }
  }

  // Leaves the whole result in slice 0.
  static ROCM_EP_INLINE void combine_slices(States& states, int slice, int slices) {
    States* const partial = reinterpret_cast<States*>(shared_memory);
#pragma unroll
    for (int half = SLICES / 2; half > 0; half /= 2) {
      if (half >= slices) continue;
      if (slice >= half && slice < 2 * half) partial[threadIdx.x] = states;
      __syncthreads();
      if (slice < half) {
        const States other = partial[threadIdx.x + half * (THREADS / slices)];
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) states.at[i] = Reducer::combine(states.at[i], other.at[i]);
      }
    }
    __syncthreads();
  }
};

}  // namespace rocm_ep
