// What hipRTC gives a kernel, for the host's C++ compiler. It opens every emulated kernel.
//
// No standard header is included: they would cost more to compile than most kernels do.
#pragma once

#include "abi.h"

#define __global__ __attribute__((noinline))
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)  // the toolchain reads the bound from the text

// One host thread runs a whole block. The runtime's loader points these variables at that thread's LDS.
#define __shared__ thread_local

#ifdef __clang__
#define __restrict__  // or clang would assume that no other thread writes there during a barrier
#elif defined(__aarch64__) && __GNUC__ < 13
#define _Float16 __fp16
#endif

#define EMULATOR_INLINE static inline __attribute__((always_inline))
#define EMULATOR_CALLER const char *file = __builtin_FILE(), unsigned line = __builtin_LINE()

typedef __SIZE_TYPE__ size_t;

extern "C" {
// Constant as far as any one fiber can tell.
extern const __thread emulator::Dim3 threadIdx, blockIdx, blockDim, gridDim;

void emulator_wait(const emulator::Dim3* thread, unsigned site, void* operands, const char* file);
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
int printf(const char*, ...);
}

constexpr int warpSize = EMULATOR_WAVE_SIZE;

namespace emulator {

// Returns once every thread that takes part has arrived, and the runtime has done the operation.
EMULATOR_INLINE void wait(Operation operation, void* operands, const char* file, unsigned line) {
  emulator_wait(&threadIdx, line << kLineShift | operation, operands, file);
}

template <class T>
constexpr bool kIsPointer = false;
template <class T>
constexpr bool kIsPointer<T*> = true;

template <unsigned... Index>
struct Indices {};
#ifdef __clang__
template <class, unsigned... Index>
struct IndicesOf : Indices<Index...> {};
template <unsigned Count>
using CountTo = __make_integer_seq<IndicesOf, unsigned, Count>;
#else
template <unsigned Count>
using CountTo = Indices<__integer_pack(Count)...>;
#endif

template <class... Parameters>
struct Signature {
  static constexpr Parameter kParameters[] = {{sizeof(Parameters), kIsPointer<Parameters>}..., {}};

  template <unsigned... Index>
  EMULATOR_INLINE void unpack(void (*function)(), void* const* arguments, Indices<Index...>) {
    reinterpret_cast<void (*)(Parameters...)>(function)(*static_cast<Parameters*>(arguments[Index])...);
  }

  static void call(void (*function)(), void* const* arguments) {
    unpack(function, arguments, CountTo<sizeof...(Parameters)>{});
  }
};

template <class... Parameters>
Signature<Parameters...> signature_of(void (*)(Parameters...));

template <class... Parameters>
constexpr unsigned count_parameters(void (*)(Parameters...)) {
  return sizeof...(Parameters);
}

constexpr unsigned max_threads(unsigned bound = 1024, unsigned = 0) { return bound; }

}  // namespace emulator

// The toolchain appends one of these for each kernel, with the arguments of its __launch_bounds__.
#define EMULATOR_EXPORT(symbol, ...)                                                                    \
  extern "C" __attribute__((visibility("default"))) const emulator::Kernel emulator_kernel_##symbol = { \
      (void (*)())symbol, decltype(emulator::signature_of(symbol))::call,                               \
      decltype(emulator::signature_of(symbol))::kParameters, emulator::count_parameters(symbol),        \
      emulator::max_threads(__VA_ARGS__)};

#include "amdgcn.h"
#include "arithmetic.h"
#include "atomics.h"
#include "wave.h"
// After the rest, which it uses.
#include "amdgcn_bytes.h"
