// Settles which of several writers a slot takes, whatever the order in which threads run.
//
// A Problem gives `writers`, the zeroed array `slots`, and the hook slot(writer), which is negative for none.
#pragma once
#include "pointwise.cuh"

namespace rocm_ep {

template <class Problem, int THREADS>
struct LastWriter {
  using Index = typename Problem::Index;
  static constexpr int LDS_BYTES = 0;

  static ROCM_EP_INLINE void run(const Problem& p) {
    for_each_item<THREADS>(p.writers, [&](Index writer) {
      const i64 slot = p.slot(writer);
      if (slot >= 0) atomicMax(p.slots + slot, static_cast<u64>(writer) + 1);
    });
  }
};

}  // namespace rocm_ep
