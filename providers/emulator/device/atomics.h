// HIP's atomics and fences. Blocks run on several host threads, so these are real atomics.
#pragma once

EMULATOR_INLINE void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
EMULATOR_INLINE void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
EMULATOR_INLINE void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }

namespace emulator {

// Keeps an argument out of deduction, so that it converts to the pointer's type as with HIP's overloads.
template <class T>
struct AtomicOperand {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "HIP's atomics take only numbers of 32 and 64 bits");
  using Type = T;
};

}  // namespace emulator

#define EMULATOR_ATOMIC(name, update)                                                                        \
  template <class T>                                                                                         \
  static inline T name(T* address, typename emulator::AtomicOperand<T>::Type value) {                        \
    T old, updated;                                                                                          \
    __atomic_load(address, &old, __ATOMIC_RELAXED);                                                          \
    do updated = update;                                                                                     \
    while (!__atomic_compare_exchange(address, &old, &updated, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));   \
    return old;                                                                                              \
  }

EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicMax, old < value ? value : old)
EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicAnd, old & value)
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicXor, old ^ value)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMULATOR_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef EMULATOR_ATOMIC

template <class T>
EMULATOR_INLINE T atomicCAS(T* address, typename emulator::AtomicOperand<T>::Type expected,
                            typename emulator::AtomicOperand<T>::Type value) {
  __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
