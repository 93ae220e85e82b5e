// NVIDIA from sm_80: mma.sync atoms, and copies that go straight to shared memory.
#pragma once
#include "arch/nvidia.cuh"
#include "fma_atom.cuh"

// The same memory as shared_memory. The swizzle is of the address, so tiles must start at a multiple of its period.
extern __shared__ __align__(1024) rocm_ep::Chunk aligned_shared_memory[];

namespace rocm_ep {

ROCM_EP_INLINE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

struct AsyncTransport {
  static constexpr bool DIRECT = true;

  static ROCM_EP_INLINE void copy_or_zero(void* tile, const void* source, bool valid) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(tile)), "l"(source),
                 "r"(valid ? 16 : 0));
  }
  static ROCM_EP_INLINE void copy(void* tile, const void* source) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(tile)), "l"(source));
  }
  static ROCM_EP_INLINE void end_group() { asm volatile("cp.async.commit_group;"); }
  template <int PENDING>
  static ROCM_EP_INLINE void wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
  }
};

// Two m16n8 instructions side by side. In bytes, all element types have the same fragments.
template <class T>
struct MmaLayout {
  using Element = T;
  using Left = Vec<u32, 4>;
  using Right = Vec<u32, 4>;
  using Sums = Vec<typename Summed<T>::In, 8>;
  static constexpr int DEPTH = 2 * CHUNK_LENGTH<T>;
  static constexpr int SUMS = 8;
  static constexpr int NEIGHBOURS = 2;
  static constexpr bool READS_SWIZZLED = true;

  static ROCM_EP_INLINE Chunk* lds() { return aligned_shared_memory; }

  static ROCM_EP_INLINE int row(int lane, int i) { return lane / 4 + (i & 2) * 4; }
  static ROCM_EP_INLINE int column(int lane, int i) { return lane % 4 * 2 + (i & 1) + (i & 4) * 2; }

  // A stride of whole 128-byte lines marks a swizzled tile. A lane's row is always the lane itself, modulo 8.
  static ROCM_EP_INLINE u32 locate(const T* lane_row, int stride, int lane) {
    return shared_address(lane_row) ^ (stride * sizeof(T) % 128 == 0 ? lane % 8 * 16 : 0);
  }
  static ROCM_EP_INLINE Vec<u32, 4> load_matrices(u32 address) {
    Vec<u32, 4> f;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                 : "r"(address)
                 : "memory");
    return f;
  }
  static ROCM_EP_INLINE Left load_left(const T* tile, int stride, int lane) {
    return load_matrices(locate(tile + lane % 16 * stride + lane / 16 * CHUNK_LENGTH<T>, stride, lane));
  }
  static ROCM_EP_INLINE Right load_right(const T* tile, int stride, int lane) {
    return load_matrices(locate(tile + (lane % 8 + lane / 16 * 8) * stride + lane / 8 % 2 * CHUNK_LENGTH<T>, stride, lane));
  }
};

#define ROCM_EP_MMA(SHAPE_AND_TYPES, SUM, sums, a, b)                                                        \
  _Pragma("unroll") for (int side = 0; side < 2; ++side)                                                     \
      asm("mma.sync.aligned." SHAPE_AND_TYPES " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"       \
          : SUM(sums.at[4 * side]), SUM(sums.at[4 * side + 1]), SUM(sums.at[4 * side + 2]),                  \
            SUM(sums.at[4 * side + 3])                                                                       \
          : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[2 * side]), "r"(b.at[2 * side + 1]))

struct MmaHalf : MmaLayout<f16> {
  static ROCM_EP_INLINE Right load_right_transposed(const f16* tile, int stride, int lane) {
    Right f;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                 : "r"(locate(tile + lane % 16 * stride + lane / 16 * 8, stride, lane))
                 : "memory");
    return f;
  }
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    ROCM_EP_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f", sums, a, b);
  }
  static ROCM_EP_INLINE Left as_left(const Sums& sums, float (&totals)[2]) {
    Left f;
#pragma unroll
    for (int i = 0; i < 4; ++i) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(f.at[i]) : "f"(sums.at[2 * i + 1]), "f"(sums.at[2 * i]));
    // One product adds up both rows. Each of a row's four lanes gets a quarter.
    constexpr u32 QUARTERS = 0x34003400;
    [[maybe_unused]] float copies[2];
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%8}, {%0,%0,%2,%2};"
        : "+f"(totals[0]), "=f"(copies[0]), "+f"(totals[1]), "=f"(copies[1])
        : "r"(f.at[0]), "r"(f.at[1]), "r"(f.at[2]), "r"(f.at[3]), "r"(QUARTERS));
    return f;
  }
};

// Multiplies each lane's eight values of a row by its eight of two columns. Only the diagonal of the matrix product is
// of use, but that is still far fewer instructions than widening each weight. Four neighbouring lanes share their sums.
struct MmaDot : ScalarDot {
  using Shared = Vec<float, 4>;

  static ROCM_EP_INLINE void multiply(Shared& sums, const Vec<u32, 4>& row, const Vec<u32, 4>& first, const Vec<u32, 4>& second) {
#pragma unroll
    for (int k = 0; k < 4; k += 2)
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3])
          : "r"(first.at[k]), "r"(second.at[k]), "r"(first.at[k + 1]), "r"(second.at[k + 1]), "r"(row.at[k]), "r"(row.at[k + 1]));
  }
  // One of the four lanes gets the column's sum, and the others zero.
  static ROCM_EP_INLINE float share(const Shared& sums, int column) {
    const u32 quad = threadIdx.x % WAVE / 4;
    return threadIdx.x % 4 != quad / 2 ? 0 : quad % 2 ? sums.at[2 * column + 1] : sums.at[2 * column];
  }
};

struct MmaTf32 : MmaLayout<float> {
  // The instruction truncates, and that bias would add up over a network's layers.
  static ROCM_EP_INLINE Vec<u32, 4> rounded(Vec<u32, 4> f) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#if __CUDA_ARCH__ >= 900
      asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(f.at[i]) : "f"(bit_cast<float>(f.at[i])));
#else
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(f.at[i]) : "f"(bit_cast<float>(f.at[i])));
#endif
    }
    return f;
  }
  static ROCM_EP_INLINE Left load_left(const float* tile, int stride, int lane) {
    return rounded(MmaLayout::load_left(tile, stride, lane));
  }
  static ROCM_EP_INLINE Right load_right(const float* tile, int stride, int lane) {
    return rounded(MmaLayout::load_right(tile, stride, lane));
  }
  static ROCM_EP_INLINE Right load_right_transposed(const float* tile, int stride, int lane) {
    Right f;
#pragma unroll
    for (int i = 0; i < 4; ++i) f.at[i] = bit_cast<u32>(tile[(lane % 4 + i % 2 * 4) * stride + lane / 4 + i / 2 * 8]);
    return rounded(f);
  }
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    ROCM_EP_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f", sums, a, b);
  }
};

struct MmaBytes : MmaLayout<i8> {
  static ROCM_EP_INLINE Right load_right_transposed(const i8* tile, int stride, int lane) {
    Vec<i8, 16> f;
#pragma unroll
    for (int i = 0; i < 16; ++i) f.at[i] = tile[(i / 4 % 2 * 16 + lane % 4 * 4 + i % 4) * stride + lane / 4 + i / 8 * 8];
    return bit_cast<Right>(f);
  }
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    ROCM_EP_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r", sums, a, b);
  }
};

struct ByteDot {
  static ROCM_EP_INLINE i32 accumulate(i32 sum, const Vec<i8, 16>& a, const Vec<i8, 16>& b) {
    const auto left = bit_cast<Vec<u32, 4>>(a), right = bit_cast<Vec<u32, 4>>(b);
#pragma unroll
    for (int k = 0; k < 4; ++k) asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(left.at[k]), "r"(right.at[k]));
    return sum;
  }
};

}  // namespace rocm_ep
