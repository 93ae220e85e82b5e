// Softmax and the normalisations: each finds statistics of a row, then rescales that row.
//
// A Problem gives the sizes `rows` and `vectors` (of WIDTH values, to a row), `epsilon()`, and these hooks:
//   value_line(row), value(line, vector)
//   store_inputs(row, vector), store(inputs, row, vector, values)
#pragma once
#include "math.cuh"
#include "wave.cuh"

namespace rocm_ep {

enum class Normalizer { softmax, log_softmax, standardize, root_mean_square };

// LANES threads share a row. Each keeps its HELD vectors in registers; with HELD of 0, each pass loads them again.
template <class Problem, class Real, Normalizer KIND, int THREADS, int LANES, int HELD>
struct Normalize {
  using Index = typename Problem::Index;
  using Values = Vec<Real, Problem::WIDTH>;
  static constexpr int LDS_BYTES = LANES > WAVE ? THREADS / WAVE * sizeof(Real) : 0;

  struct Row {
    const Problem& p;
    typename Problem::Line_value line;
    Values held[HELD > 0 ? HELD : 1];

    // Calls `visit(slot in held, vector)` for each of this thread's vectors.
    template <class Visit>
    ROCM_EP_INLINE void for_each_vector(Visit visit) const {
      const int lane = threadIdx.x % LANES;
      if constexpr (HELD > 0) {
#pragma unroll
        for (int slot = 0; slot < HELD; ++slot)
          if (lane + slot * LANES < p.vectors) visit(slot, lane + slot * LANES);
      } else {
#pragma unroll 4
        for (Index vector = lane; vector < p.vectors; vector += LANES) visit(0, vector);
      }
    }

    ROCM_EP_INLINE Values values(int slot, Index vector) const { return HELD > 0 ? held[slot] : p.value(line, vector); }

    template <class Term, class Combine>
    ROCM_EP_INLINE Real fold(Real total, Term term, Combine combine) const {
      for_each_vector([&](int slot, Index vector) {
        const Values loaded = values(slot, vector);
#pragma unroll
        for (const Real value : loaded.at) total = combine(total, term(value));
      });
      return combine_over<LANES>(total, combine);
    }

    template <class Term>
    ROCM_EP_INLINE Real sum(Term term) const {
      return fold(0, term, [](Real a, Real b) { return a + b; });
    }
  };

  // Returns the function that rescales one value of the row.
  static ROCM_EP_INLINE auto measure(const Row& row) {
    const auto itself = [](Real x) { return x; };
    if constexpr (KIND == Normalizer::softmax || KIND == Normalizer::log_softmax) {
      const Real peak = row.fold(-infinity<Real>(), itself, [](Real a, Real b) { return greater(a, b); });
      if constexpr (KIND == Normalizer::softmax) {
        const Real total = row.sum([=](Real x) { return exponential(x - peak); });
        return [=, scale = 1 / total](Real x) { return exponential(x - peak) * scale; };
      } else {
        // Added to the peak's 1, small terms would be lost, and with them all of the peak's result.
        const Real peaks = row.sum([=](Real x) { return Real(x == peak); });
        const Real rest = row.sum([=](Real x) { return x == peak ? Real(0) : exponential(x - peak); });
        return [=, offset = logarithm_of_one_plus(peaks - 1 + rest)](Real x) { return x - peak - offset; };
      }
    } else {
      // The variance takes a pass of its own: the mean square less the squared mean cancels badly.
      const Real count = static_cast<Real>(row.p.vectors * Problem::WIDTH);
      const Real mean = KIND == Normalizer::standardize ? row.sum(itself) / count : 0;
      const Real variance = row.sum([=](Real x) { return (x - mean) * (x - mean); }) / count;
      return [=, scale = 1 / square_root(variance + row.p.epsilon())](Real x) { return (x - mean) * scale; };
    }
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    constexpr int ROWS = THREADS / LANES;
    constexpr bool EARLY_INPUTS = HELD > 0 && HELD <= 4;
    for (Index first = static_cast<Index>(blockIdx.x) * ROWS; first < p.rows; first += static_cast<Index>(gridDim.x) * ROWS) {
      const Index index = lesser<Index>(first + threadIdx.x / LANES, p.rows - 1);
      Row row{p, p.value_line(index)};
      typename Problem::Inputs_store inputs[EARLY_INPUTS ? HELD : 1];
      if constexpr (HELD > 0)
        row.for_each_vector([&](int slot, Index vector) {
          row.held[slot] = p.value(row.line, vector);
          if constexpr (EARLY_INPUTS) inputs[slot] = p.store_inputs(index, vector);
        });
      const auto rescale = measure(row);
      if (first + threadIdx.x / LANES >= p.rows) continue;
      row.for_each_vector([&](int slot, Index vector) {
        Values results = row.values(slot, vector);
#pragma unroll
        for (Real& result : results.at) result = rescale(result);
        p.store(EARLY_INPUTS ? inputs[slot] : p.store_inputs(index, vector), index, vector, results);
      });
    }
  }
};

}  // namespace rocm_ep
