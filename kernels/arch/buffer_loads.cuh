// AMD's buffer loads take a 32-bit offset and give zeros out of range, so they need no branch and no 64-bit sum.
// The header that includes this one gives BUFFER_FORMAT, the last word of its family's buffer descriptor.
#pragma once

#ifndef EMULATOR_WAVE_SIZE
namespace rocm_ep {

// Clang has a built-in for it only from ROCm 6.4.
__device__ Ints4 raw_buffer_load(Ints4 descriptor, i32 offset, i32 scalar_offset, i32 cache_policy) __asm(
    "llvm.amdgcn.raw.buffer.load.v4i32");

// The compiler gives 32-bit offsets only to a tensor of at most 2 GiB.
template <class T>
ROCM_EP_INLINE Bits<sizeof(Chunk)> chunk_or_zeros(const T* tensor, i32 offset, bool valid) {
  constexpr u32 END = 1u << 31;
  struct Descriptor {
    const T* start;
    u32 bytes, format;
  };
  const u32 bytes = valid ? static_cast<u32>(offset) * static_cast<u32>(sizeof(T)) : END;
  return bit_cast<Bits<sizeof(Chunk)>>(raw_buffer_load(bit_cast<Ints4>(Descriptor{tensor, END, BUFFER_FORMAT}), bytes, 0, 0));
}

}  // namespace rocm_ep
#endif
