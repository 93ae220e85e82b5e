// Loops whose length depends on data: each thread runs one.
//
// A Problem gives `outputs`, the hooks start(output) and end(output), store_inputs(output) and
// store(inputs, output, result), and what each skeleton adds.
#pragma once
#include "pointwise.cuh"
#include "reduce.cuh"

namespace rocm_ep {

// Bisects on the hook reached(output, position).
template <class Problem, int THREADS>
struct Search {
  using Index = typename Problem::Index;
  static constexpr int LDS_BYTES = 0;

  static ROCM_EP_INLINE void run(const Problem& p) {
    for_each_item<THREADS>(p.outputs, [&](Index output) {
      Index low = p.start(output), high = p.end(output);
      while (low < high) {
        const Index middle = low + (high - low) / 2;
        if (p.reached(output, middle)) {
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      p.store(p.store_inputs(output), output, {low});
    });
  }
};

// Combines the hooks initial(output) and term(output, position).
template <class Problem, class Reducer, int THREADS>
struct Segment {
  using Index = typename Problem::Index;
  static constexpr int LDS_BYTES = 0;

  static ROCM_EP_INLINE void run(const Problem& p) {
    for_each_item<THREADS>(p.outputs, [&](Index output) {
      typename Reducer::State total = p.initial(output);
      const Index end = p.end(output);
#pragma unroll 1
      for (Index position = p.start(output); position < end; ++position)
        total = Reducer::combine(total, p.term(output, position));
      p.store(p.store_inputs(output), output, {total});
    });
  }
};

}  // namespace rocm_ep
