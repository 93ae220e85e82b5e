// All the steps of a recurrent layer in one launch.
//
// A chain is one sequence in one direction. A block computes some hidden units of one chain at one step, once the
// blocks of the step before have ended. Blocks take their work in the order in which they start, so each waits only
// for blocks that are running or done, however few the GPU holds at once. Meanwhile its weights are on their way.
//
// A Problem gives the sizes `steps` and `chains`, the constants UNITS, GATES, STATES and WIDTH, and these hooks:
//   weights_line(step, chain, unit), weights(line, gate, vector)    WIDTH of those by which a gate takes the hidden state
//   first_inputs(chain, unit), first(inputs, chain, unit, no results)          the states before the first step
//   next_inputs(step, chain, unit), next(inputs, step, chain, unit, results)   from each gate's sum, then each state
// It also gives `states`, with room for [steps + 1][STATES][chains][UNITS], and `counters`, which are zero before and after.
#pragma once
#include "wave.cuh"

namespace rocm_ep {

// LANES threads share a unit.
template <class Problem, int THREADS, int LANES>
struct Steps {
  using Index = typename Problem::Index;
  static constexpr int UNITS = Problem::UNITS, GATES = Problem::GATES, STATES = Problem::STATES, WIDTH = Problem::WIDTH;
  static constexpr int PARTS = ceil_div(UNITS, THREADS / LANES), HELD = ceil_div(UNITS / WIDTH, LANES);
  static constexpr int LDS_BYTES = sizeof(u32);
  using Gates = Vec<float, GATES>;

  static ROCM_EP_INLINE float* state(const Problem& p, Index row, int which, Index chain) {
    return p.states + ((row * STATES + which) * p.chains + chain) * UNITS;
  }

  static ROCM_EP_INLINE void wait_for(const volatile u32* arrivals, u32 wanted) {
    if (threadIdx.x == 0)
      for (u32 seen; (seen = *arrivals) < wanted;)
        if (wanted - seen > PARTS) doze();  // or the blocks of later steps would crowd out those that are due
    __syncthreads();
    __threadfence();
  }

  static ROCM_EP_INLINE Vec<float, STATES> advance(const Problem& p, Index step, Index chain, int unit) {
    const auto vector_at = [](int slot) { return static_cast<int>(threadIdx.x % LANES) + slot * LANES; };
    const auto line = p.weights_line(step, chain, unit);
    Vec<float, WIDTH> weights[HELD][GATES];
#pragma unroll
    for (int slot = 0; slot < HELD; ++slot)
#pragma unroll
      for (int gate = 0; gate < GATES; ++gate) weights[slot][gate] = p.weights(line, gate, lesser(vector_at(slot), UNITS / WIDTH - 1));
    const auto inputs = p.next_inputs(step, chain, unit);
    wait_for(p.counters + 1 + chain, (step + 1) * PARTS);

    Vec<float, GATES + STATES> results;
#pragma unroll
    for (int which = 0; which < STATES; ++which) results.at[GATES + which] = state(p, step, which, chain)[unit];
    Gates sums = {};
#pragma unroll
    for (int slot = 0; slot < HELD; ++slot) {
      if (vector_at(slot) >= UNITS / WIDTH) continue;
      const Vec<float, WIDTH> hidden = load<WIDTH>(state(p, step, 0, chain) + vector_at(slot) * WIDTH);
#pragma unroll
      for (int i = 0; i < GATES * WIDTH; ++i)
        sums.at[i % GATES] = fmaf(weights[slot][i % GATES].at[i / GATES], hidden.at[i / GATES], sums.at[i % GATES]);
    }
#pragma unroll
    for (int gate = 0; gate < GATES; ++gate) results.at[gate] = combine_over<LANES>(sums.at[gate], [](float a, float b) { return a + b; });
    return p.next(inputs, step, chain, unit, results);
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    u32* const shared_ticket = reinterpret_cast<u32*>(shared_memory);
    if (threadIdx.x == 0) *shared_ticket = atomicInc(p.counters, gridDim.x - 1);
    __syncthreads();
    const u32 ticket = *shared_ticket, chains = p.chains;
    const Index row = ticket / PARTS / chains, chain = ticket / PARTS % chains;
    const int wanted = ticket % PARTS * (THREADS / LANES) + threadIdx.x / LANES, unit = lesser(wanted, UNITS - 1);

    Vec<float, STATES> states;
    if (row == 0) states = p.first(p.first_inputs(chain, unit), chain, unit, {});
    else states = advance(p, row - 1, chain, unit);
    if (threadIdx.x % LANES == 0 && wanted < UNITS) {
#pragma unroll
      for (int which = 0; which < STATES; ++which) state(p, row, which, chain)[unit] = states.at[which];
      __threadfence();
    }
    __syncthreads();
    if (threadIdx.x == 0) atomicInc(p.counters + 1 + chain, static_cast<u32>((p.steps + 1) * PARTS - 1));
  }
};

}  // namespace rocm_ep
