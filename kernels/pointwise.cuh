// Elementwise work and index maps. A Problem gives `vectors`, and a hook `store(vector)` that computes one.
#pragma once
#include "types.cuh"

namespace rocm_ep {

// Calls `visit(item)` for each of `items`, however few blocks were launched.
template <int THREADS, class Index, class Visit>
ROCM_EP_INLINE void for_each_item(Index items, Visit visit) {
#pragma unroll 1
  for (Index item = static_cast<Index>(blockIdx.x) * THREADS + threadIdx.x; item < items;
       item += static_cast<Index>(gridDim.x) * THREADS)
    visit(item);
}

template <class Problem, int THREADS>
struct Pointwise {
  using Index = typename Problem::Index;
  static constexpr int LDS_BYTES = 0;

  static ROCM_EP_INLINE void run(const Problem& p) {
    for_each_item<THREADS>(p.vectors, [&](Index vector) { p.store(vector); });
  }
};

}  // namespace rocm_ep
