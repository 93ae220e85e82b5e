// Element types and short vectors. Run-time compilers ship no standard headers, so nothing is included.
#pragma once

#define ROCM_EP_INLINE __device__ __forceinline__

namespace rocm_ep {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

// Storage only: arithmetic on these happens in float.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <class T, int N>
struct Vec {
  T at[N];
};

// The widest access to memory, and the unit in which tiles are copied.
struct alignas(16) Chunk {
  u32 words[4];
};

template <class T>
constexpr int CHUNK_LENGTH = sizeof(Chunk) / sizeof(T);

// What a matrix product of T sums in.
template <class T>
struct Summed {
  using In = float;
};
template <>
struct Summed<i8> {
  using In = i32;
};

template <int BYTES>
struct alignas(BYTES < 16 ? BYTES : 16) Bits {
  u32 words[BYTES / 4];
};
template <>
struct Bits<2> {
  u16 word;
};
template <>
struct Bits<1> {
  u8 word;
};

template <class To, class From>
ROCM_EP_INLINE To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

// A vector as it was loaded. A compiler takes a Vec of short elements apart at once, and so waits for the load.
template <class T, int N>
struct Loaded {
  Bits<sizeof(T) * N> bits;

  ROCM_EP_INLINE Vec<T, N> vector() const { return bit_cast<Vec<T, N>>(bits); }
};

// These stay bytes. AMD's compiler returns a struct of one bool through the stack, which is scratch memory.
template <int N>
struct Loaded<bool, N> {
  Bits<N> bits;

  ROCM_EP_INLINE Vec<u8, N> vector() const { return bit_cast<Vec<u8, N>>(bits); }
};

// The address must be aligned to the vector's size, or to a chunk if that is smaller. Unless `valid`, it gives zeros.
template <int N, class T>
ROCM_EP_INLINE Loaded<T, N> start_load(const T* address, bool valid = true) {
  Loaded<T, N> loaded = {};
  if (valid) loaded.bits = *reinterpret_cast<const Bits<sizeof(T) * N>*>(address);
  return loaded;
}

template <int N, class T>
ROCM_EP_INLINE Vec<T, N> load(const T* address) {
  return bit_cast<Vec<T, N>>(start_load<N>(address).bits);
}

template <int N, class T>
ROCM_EP_INLINE void store(T* address, const Vec<T, N>& value) {
  *reinterpret_cast<Bits<sizeof(T) * N>*>(address) = bit_cast<Bits<sizeof(T) * N>>(value);
}

template <class T>
__host__ __device__ constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
__host__ __device__ constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
__host__ __device__ constexpr T ceil_div(T count, int size) {
  return (count + size - 1) / size;
}

}  // namespace rocm_ep

// Every kernel's LDS. The plan gives its size at launch.
extern __shared__ rocm_ep::Chunk shared_memory[];
