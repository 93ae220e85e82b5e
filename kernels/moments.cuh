// The mean and the variance of each row, from those of its parts.
//
// A Problem gives the sizes `rows` and `parts`, and these hooks:
//   part_line(row), part(line, part)              a part's count, its mean, and its squared distances from that
//   store_inputs(row), store(inputs, row, moments)
#pragma once
#include "wave.cuh"

namespace rocm_ep {

// Chan's formula, in which nothing cancels however large the means are.
template <class Real>
ROCM_EP_INLINE Vec<Real, 3> pooled(const Vec<Real, 3>& a, const Vec<Real, 3>& b) {
  const Real count = a.at[0] + b.at[0], apart = b.at[1] - a.at[1];
  const Real moved = apart * (b.at[0] == 0 ? Real(0) : b.at[0] / count);
  return {{count, a.at[1] + moved, a.at[2] + b.at[2] + moved * a.at[0] * apart}};
}

template <class Problem, class Real, int THREADS>
struct Moments {
  using Index = typename Problem::Index;
  using Summary = Vec<Real, 3>;
  static constexpr int LDS_BYTES = THREADS / WAVE * sizeof(Summary);

  static ROCM_EP_INLINE void run(const Problem& p) {
    for (Index row = blockIdx.x; row < p.rows; row += gridDim.x) {
      const auto line = p.part_line(row);
      const auto inputs = p.store_inputs(row);
      Summary whole = {};
#pragma unroll 4
      for (Index part = threadIdx.x; part < p.parts; part += THREADS) whole = pooled(whole, p.part(line, part));
      whole = combine_over<THREADS>(whole, [](const Summary& a, const Summary& b) { return pooled(a, b); });
      if (threadIdx.x == 0) p.store(inputs, row, {{whole.at[1], whole.at[2] / whole.at[0]}});
    }
  }
};

}  // namespace rocm_ep
