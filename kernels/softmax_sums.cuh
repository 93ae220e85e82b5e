// Attention's sums over some of the keys, in a form that can be merged with those over others.
#pragma once
#include "math.cuh"

namespace rocm_ep {

// The weights are e, or 2, to the power of score - peak. They add up to `total`, and the weighted values to `sums`.
template <int N, bool IN_BASE_TWO>
struct SoftmaxSums {
  float peak = -infinity<float>(), total = 0;
  Vec<float, N> sums = {};

  // While every key so far is masked out, the weights must come out as zeros and not as NaN.
  ROCM_EP_INLINE float weight(float score) const {
    const float power = score - (peak == -infinity<float>() ? 0.0f : peak);
    return quick_exp2(IN_BASE_TWO ? power : power * LOG2_E);
  }

  ROCM_EP_INLINE void raise_peak(float score) {
    const float before = peak;
    peak = fmaxf(peak, score);
    const float factor = weight(before);
    total *= factor;
#pragma unroll
    for (float& sum : sums.at) sum *= factor;
  }

  // The other's peak must not be above this one's.
  ROCM_EP_INLINE void add(const SoftmaxSums& other) {
    const float factor = weight(other.peak);
    total = fmaf(factor, other.total, total);
#pragma unroll
    for (int i = 0; i < N; ++i) sums.at[i] = fmaf(factor, other.sums.at[i], sums.at[i]);
  }

  // The output, once all the keys are in.
  template <class Problem, class Index>
  ROCM_EP_INLINE Vec<float, N> finish(const Problem& p, Index batch, Index query) {
    if constexpr (Problem::HAS_SINK) {
      const float sink = p.sink(batch, query) * (IN_BASE_TWO ? LOG2_E : 1.0f);
      raise_peak(sink);
      total += weight(sink);
    }
    const bool zeros = p.keys == 0 || (Problem::ZERO_UNDEFINED_ROWS && !(total > 0));
    const float scale = 1.0f / total;
#pragma unroll
    for (float& sum : sums.at) sum = zeros ? 0.0f : sum * scale;
    return sums;
  }
};

}  // namespace rocm_ep
