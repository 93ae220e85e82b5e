// The mean and the variance of each row, from those of its parts.
//
// A Problem gives the sizes `rows` and `parts`, and these hooks:
//   part_line(row), part(line, part)              a part's count, a pivot, and the sums of its distances from that, plain and squared
//   store_inputs(row), store(inputs, row, moments)
#pragma once
#include "wave.cuh"

namespace rocm_ep {

// A float's division has a branch, past which no load moves.
ROCM_EP_INLINE float per_count(float total, float count) { return total * quick_reciprocal(count); }
ROCM_EP_INLINE double per_count(double total, double count) { return total / count; }

// A count, a mean, and the sum of the squared distances from that mean.
template <class Real>
ROCM_EP_INLINE Vec<Real, 3> summarized(const Vec<Real, 4>& part) {
  const Real shift = per_count(part.at[2], part.at[0]), spread = part.at[3] - part.at[2] * shift;
  return {{part.at[0], part.at[1] + shift, spread < 0 ? 0 : spread}};
}

// Chan's formula, in which nothing cancels however large the means are.
template <class Real>
ROCM_EP_INLINE Vec<Real, 3> pooled(const Vec<Real, 3>& a, const Vec<Real, 3>& b) {
  const Real count = a.at[0] + b.at[0], apart = b.at[1] - a.at[1];
  const Real moved = a.at[0] == 0 ? apart : apart * per_count(b.at[0], count);
  return {{count, a.at[1] + moved, a.at[2] + b.at[2] + moved * a.at[0] * apart}};
}

template <class Problem, class Real, int THREADS>
struct Moments {
  using Index = typename Problem::Index;
  using Summary = Vec<Real, 3>;
  static constexpr int BUNCH = 8;  // parts whose loads are in flight at once
  static constexpr int LDS_BYTES = THREADS / WAVE * sizeof(Summary);

  static ROCM_EP_INLINE void run(const Problem& p) {
    for (Index row = blockIdx.x; row < p.rows; row += gridDim.x) {
      const auto line = p.part_line(row);
      const auto inputs = p.store_inputs(row);
      Summary whole = {};
#pragma unroll 1
      for (Index first = threadIdx.x; first < p.parts; first += BUNCH * THREADS) {
        Vec<Real, 4> parts[BUNCH];
#pragma unroll
        for (int i = 0; i < BUNCH; ++i) parts[i] = p.part(line, lesser<Index>(first + i * THREADS, p.parts - 1));
#pragma unroll
        for (int i = 0; i < BUNCH; ++i)
          if (first + i * THREADS < p.parts) whole = pooled(whole, summarized(parts[i]));
      }
      whole = combine_over<THREADS>(whole, [](const Summary& a, const Summary& b) { return pooled(a, b); });
      if (threadIdx.x == 0) p.store(inputs, row, {{whole.at[1], whole.at[2] / whole.at[0]}});
    }
  }
};

}  // namespace rocm_ep
