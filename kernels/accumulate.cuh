// Scatters that accumulate. Each slot takes its updates in their own order, so the result has the CPU's bits.
//
// A record is a slot and the writer that names it. Tally and Distribute group the records by one digit of the block
// that owns their slot, and keep them in order otherwise. Accumulate then hands each owner's records to its threads.
#pragma once
#include "prefix.cuh"

namespace rocm_ep {

// Counts the digits of each chunk of RUN * DIGITS records. A block has a thread for each digit.
// A Problem gives the sizes `records` and `chunks`, the hook digit(position), and the array tallies[DIGITS][chunks].
template <class Problem, int DIGITS, int RUN>
struct Tally {
  using Index = typename Problem::Index;
  static constexpr int LDS_BYTES = DIGITS * sizeof(u32);

  static ROCM_EP_INLINE void run(const Problem& p) {
    u32* const counts = reinterpret_cast<u32*>(shared_memory);
    const Index chunk = blockIdx.x, first = chunk * (RUN * DIGITS) + threadIdx.x;
    int digits[RUN];
#pragma unroll
    for (int i = 0; i < RUN; ++i) digits[i] = p.digit(lesser<Index>(first + i * DIGITS, p.records - 1));
    counts[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < RUN; ++i)
      if (first + i * DIGITS < p.records) atomicAdd(counts + digits[i], 1u);
    __syncthreads();
    p.tallies[threadIdx.x * p.chunks + chunk] = counts[threadIdx.x];
  }
};

// Moves each record behind those with a smaller digit, and the earlier ones with its own.
// A Problem gives the sizes `records` and `chunks`, the array `grouped`, and these hooks:
//   digit(position), slot(position), writer(position)
//   earlier(digit, chunk)     how many records have the digit before that chunk
template <class Problem, int DIGITS, int RUN>
struct Distribute {
  using Index = typename Problem::Index;
  using Number = typename Problem::Number;
  using Scan = PrefixByBlock<Problem, ValueReducer<Number, Add>, DIGITS, 1>;
  static constexpr int WORDS = DIGITS / 32;
  struct Shared {
    u32 holders[WORDS][DIGITS];  // a bit for each thread whose record has the digit
    Number starts[WORDS][DIGITS];
  };
  static constexpr int LDS_BYTES = sizeof(Shared);

  static ROCM_EP_INLINE void run(const Problem& p) {
    Shared& shared = *reinterpret_cast<Shared*>(shared_memory);
    const Index chunk = blockIdx.x, first = chunk * (RUN * DIGITS) + threadIdx.x;
    const u32 word = threadIdx.x / 32, bit = 1u << threadIdx.x % 32;
    int digits[RUN];
    Vec<Number, 2> records[RUN];
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const Index position = lesser<Index>(first + i * DIGITS, p.records - 1);
      digits[i] = p.digit(position);
      records[i] = {{p.slot(position), p.writer(position)}};
    }
    Number all = 0;
    Number next = p.earlier(threadIdx.x, chunk) + Scan::preceding(p.earlier(threadIdx.x, p.chunks), 0, all);
#pragma unroll
    for (auto& holders : shared.holders) holders[threadIdx.x] = 0;

#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const bool exists = first + i * DIGITS < p.records;
      u32& peers = shared.holders[word][digits[i]];
      __syncthreads();
      if (exists) atomicOr(&peers, bit);
      __syncthreads();
      const int rank = __popc(peers & (bit - 1));
#pragma unroll
      for (int other = 0; other < WORDS; ++other) {
        shared.starts[other][threadIdx.x] = next;
        next += __popc(shared.holders[other][threadIdx.x]);
      }
      __syncthreads();
      if (!exists) continue;
      if (rank == 0) peers = 0;
      store<2>(p.grouped + 2 * static_cast<Index>(shared.starts[word][digits[i]] + rank), records[i]);
    }
  }
};

// A block has PLACES of an owner's slots, and LANES of each slot's elements. All its threads fetch records, so that
// a crowded slot waits only for its own chain of additions.
// A Problem gives the sizes `owners`, `slots` and `lanes`, and these hooks:
//   owned(owner, place)       a slot, or one past them all
//   start(owner), end(owner)  of its records
//   slot(position), term(position, lane), initial(slot, lane)
//   store_inputs(slot, lane), store(inputs, slot, lane, total)
template <class Problem, class Reducer, int PLACES, int LANES, int RUN>
struct Accumulate {
  using Index = typename Problem::Index;
  using Number = typename Problem::Number;
  using T = typename Reducer::State;
  static constexpr int GROUP = lesser(PLACES, 4);  // records that one read of LDS gives
  struct Shared {
    T terms[RUN * PLACES / GROUP][LANES][GROUP];
    Number slots[RUN * PLACES];
  };
  static constexpr int LDS_BYTES = sizeof(Shared);

  // Takes in the next STEPS * PLACES records.
  template <int STEPS>
  static ROCM_EP_INLINE void take(const Problem& p, Index first, Index end, Index slot, Index lane, T& total) {
    Shared& shared = *reinterpret_cast<Shared*>(shared_memory);
    const int place = threadIdx.x / LANES, own = threadIdx.x % LANES;
    Number slots[STEPS];
    T terms[STEPS];
#pragma unroll
    for (int i = 0; i < STEPS; ++i) {
      const Index position = lesser<Index>(first + i * PLACES + place, end - 1);
      slots[i] = p.slot(position);
      terms[i] = p.term(position, lane);
    }
#pragma unroll
    for (int i = 0; i < STEPS; ++i) {
      const int record = i * PLACES + place;
      if (own == 0) shared.slots[record] = first + record < end ? slots[i] : -1;
      shared.terms[record / GROUP][own][record % GROUP] = terms[i];
    }
    __syncthreads();
#pragma unroll 4
    for (int group = 0; group < STEPS * PLACES / GROUP; ++group) {
      const auto named = load<GROUP>(shared.slots + group * GROUP);
      const auto values = load<GROUP>(shared.terms[group][own]);
#pragma unroll
      for (int i = 0; i < GROUP; ++i)
        if (named.at[i] == slot) total = Reducer::combine(total, values.at[i]);
    }
    __syncthreads();
  }

  static ROCM_EP_INLINE void run(const Problem& p) {
    constexpr int FEW = greater(4 / PLACES, 1);
    const Index strips = ceil_div(p.lanes, LANES);
    for (Index task = blockIdx.x; task < p.owners * strips; task += gridDim.x) {
      const Index owner = task / strips, end = p.end(owner);
      const Index wanted_slot = p.owned(owner, threadIdx.x / LANES), wanted_lane = task % strips * LANES + threadIdx.x % LANES;
      const Index slot = lesser(wanted_slot, p.slots - 1), lane = lesser(wanted_lane, p.lanes - 1);
      T total = p.initial(slot, lane);
      Index first = p.start(owner);
#pragma unroll 1
      for (; end - first > RUN * PLACES / 4; first += RUN * PLACES) take<RUN>(p, first, end, slot, lane, total);
#pragma unroll 1
      for (; first < end; first += FEW * PLACES) take<FEW>(p, first, end, slot, lane, total);
      if (slot == wanted_slot && lane == wanted_lane) p.store(p.store_inputs(slot, lane), slot, lane, {total});
    }
  }
};

}  // namespace rocm_ep
