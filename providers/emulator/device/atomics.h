// HIP's atomics and fences. Blocks run on several host threads, so these are real atomics.
#pragma once

EMULATOR_INLINE void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
EMULATOR_INLINE void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
EMULATOR_INLINE void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }

namespace emulator {

template <class T, class... Allowed>
struct OneOf {
  static_assert((__is_same(T, Allowed) || ...), "HIP has no such atomic for this type");
  using Type = T;
};

// The types that each atomic takes. These also keep an argument out of deduction, so that it converts to the
// pointer's type as with HIP's overloads.
template <class T, class... Others>
using Bitwise = typename OneOf<T, int, unsigned, unsigned long, unsigned long long, Others...>::Type;
template <class T>
using Arithmetic = Bitwise<T, float, double>;
template <class T>
using Ordered = Bitwise<T, float, double, long long>;
template <class T>
using Counter = typename OneOf<T, unsigned>::Type;

}  // namespace emulator

#define EMULATOR_ATOMIC(name, Operand, update)                                                             \
  template <class T>                                                                                       \
  static inline T name(T* address, emulator::Operand<T> value) {                                           \
    T old, updated;                                                                                        \
    __atomic_load(address, &old, __ATOMIC_RELAXED);                                                        \
    do updated = update;                                                                                   \
    while (!__atomic_compare_exchange(address, &old, &updated, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
    return old;                                                                                            \
  }

EMULATOR_ATOMIC(atomicAdd, Arithmetic, old + value)
EMULATOR_ATOMIC(atomicSub, Arithmetic, old - value)
EMULATOR_ATOMIC(atomicExch, Arithmetic, value)
EMULATOR_ATOMIC(atomicMax, Ordered, old < value ? value : old)
EMULATOR_ATOMIC(atomicMin, Ordered, value < old ? value : old)
EMULATOR_ATOMIC(atomicAnd, Bitwise, old & value)
EMULATOR_ATOMIC(atomicOr, Bitwise, old | value)
EMULATOR_ATOMIC(atomicXor, Bitwise, old ^ value)
EMULATOR_ATOMIC(atomicInc, Counter, old >= value ? 0 : old + 1)
EMULATOR_ATOMIC(atomicDec, Counter, old == 0 || old > value ? value : old - 1)
#undef EMULATOR_ATOMIC

template <class T>
EMULATOR_INLINE T atomicCAS(T* address, emulator::Arithmetic<T> expected, emulator::Arithmetic<T> value) {
  __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
