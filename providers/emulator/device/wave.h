// HIP's barriers and cross-lane functions.
#pragma once

EMULATOR_INLINE unsigned __lane_id() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize;
}

namespace emulator {

EMULATOR_INLINE unsigned long long vote(Operation operation, bool predicate, const char* file, unsigned line) {
  Exchange exchange{predicate, 0, 0};
  wait(operation, &exchange, file, line);
  return exchange.result;
}

template <class T>
EMULATOR_INLINE T shuffle(T value, unsigned source_lane, const char* file, unsigned line) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "HIP shuffles only numbers of 32 and 64 bits");
  Exchange exchange{0, 0, source_lane};
  __builtin_memcpy(&exchange.value, &value, sizeof(T));
  wait(kShuffle, &exchange, file, line);
  __builtin_memcpy(&value, &exchange.result, sizeof(T));
  return value;
}

}  // namespace emulator

EMULATOR_INLINE void __syncthreads(EMULATOR_CALLER) { emulator::wait(emulator::kBarrier, nullptr, file, line); }

EMULATOR_INLINE int __syncthreads_count(int predicate, EMULATOR_CALLER) {
  return emulator::vote(emulator::kBarrier, predicate, file, line);
}

EMULATOR_INLINE int __syncthreads_or(int predicate, EMULATOR_CALLER) {
  return __syncthreads_count(predicate, file, line) != 0;
}

EMULATOR_INLINE int __syncthreads_and(int predicate, EMULATOR_CALLER) {
  return __syncthreads_count(!predicate, file, line) == 0;
}

EMULATOR_INLINE unsigned long long __ballot(int predicate, EMULATOR_CALLER) {
  return emulator::vote(emulator::kBallot, predicate, file, line);
}

EMULATOR_INLINE int __any(int predicate, EMULATOR_CALLER) { return __ballot(predicate, file, line) != 0; }
EMULATOR_INLINE int __all(int predicate, EMULATOR_CALLER) { return __ballot(!predicate, file, line) == 0; }

// The unary plus promotes small integers, as HIP's overloads do.
template <class T>
EMULATOR_INLINE auto __shfl(T value, int source, int width = warpSize, EMULATOR_CALLER) {
  return emulator::shuffle(+value, (__lane_id() & -width) + (source & (width - 1)), file, line);
}

template <class T>
EMULATOR_INLINE auto __shfl_up(T value, unsigned delta, int width = warpSize, EMULATOR_CALLER) {
  const unsigned lane = __lane_id();
  return emulator::shuffle(+value, (lane & (width - 1)) < delta ? lane : lane - delta, file, line);
}

template <class T>
EMULATOR_INLINE auto __shfl_down(T value, unsigned delta, int width = warpSize, EMULATOR_CALLER) {
  const unsigned lane = __lane_id();
  return emulator::shuffle(+value, (lane & (width - 1)) + delta < unsigned(width) ? lane + delta : lane, file, line);
}

template <class T>
EMULATOR_INLINE auto __shfl_xor(T value, int mask, int width = warpSize, EMULATOR_CALLER) {
  const unsigned lane = __lane_id(), partner = lane ^ mask;
  return emulator::shuffle(+value, partner < (lane & -width) + width ? partner : lane, file, line);
}
