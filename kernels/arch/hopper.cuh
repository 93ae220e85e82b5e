// NVIDIA sm_90: four waves multiply together, straight from LDS and while they go on with other work.
#pragma once
#include "arch/ampere.cuh"

// Operand numbers and operands for 16 to 128 sums, after the two descriptors.
#define ROCM_EP_NUMBERS_32 "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17"
#define ROCM_EP_NUMBERS_64 ROCM_EP_NUMBERS_32 ",%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33"
#define ROCM_EP_NUMBERS_96 ROCM_EP_NUMBERS_64 ",%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49"
#define ROCM_EP_NUMBERS_128 ROCM_EP_NUMBERS_96 ",%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
#define ROCM_EP_NUMBERS_192                                                                     \
  ROCM_EP_NUMBERS_128 ",%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83" \
                      ",%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97"
#define ROCM_EP_NUMBERS_256                                                                           \
  ROCM_EP_NUMBERS_192 ",%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113" \
                      ",%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
#define ROCM_EP_FOUR(j, i) "+f"(sums[j].at[i]), "+f"(sums[j].at[i + 1]), "+f"(sums[j].at[i + 2]), "+f"(sums[j].at[i + 3])
#define ROCM_EP_SIXTEEN(j) ROCM_EP_FOUR(j, 0), ROCM_EP_FOUR(j, 4), ROCM_EP_FOUR(j + 1, 0), ROCM_EP_FOUR(j + 1, 4)
#define ROCM_EP_SUMS_32 ROCM_EP_SIXTEEN(0)
#define ROCM_EP_SUMS_64 ROCM_EP_SUMS_32, ROCM_EP_SIXTEEN(2)
#define ROCM_EP_SUMS_96 ROCM_EP_SUMS_64, ROCM_EP_SIXTEEN(4)
#define ROCM_EP_SUMS_128 ROCM_EP_SUMS_96, ROCM_EP_SIXTEEN(6)
#define ROCM_EP_SUMS_192 ROCM_EP_SUMS_128, ROCM_EP_SIXTEEN(8), ROCM_EP_SIXTEEN(10)
#define ROCM_EP_SUMS_256 ROCM_EP_SUMS_192, ROCM_EP_SIXTEEN(12), ROCM_EP_SIXTEEN(14)
#define ROCM_EP_WGMMA(N)                                                                                     \
  static ROCM_EP_INLINE void start(Sums (&sums)[N / 16], u64 left, u64 right) {                              \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" ROCM_EP_NUMBERS_##N              \
                 "}, %0, %1, 1, 1, 1, 0, 0;"                                                                 \
                 : "+l"(left), "+l"(right), ROCM_EP_SUMS_##N);                                               \
  }

// The same operands, and then a fragment of the left one in place of its descriptor.
#define ROCM_EP_WGMMA_TF32(N, FRAGMENT)                                                                      \
  static ROCM_EP_INLINE void start(Sums (&sums)[N / 16], const Left& left, u64 right) {                      \
    u64 unused = 0;                                                                                          \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k8.f32.tf32.tf32 {" ROCM_EP_NUMBERS_##N             \
                 "}, {" FRAGMENT "}, %1, 1, 1, 1;"                                                           \
                 : "+l"(unused), "+l"(right), ROCM_EP_SUMS_##N                                               \
                 : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]));                      \
  }

namespace rocm_ep {

// A group of four waves computes 64 rows. Each holds 16 of them, laid out as in mma.sync.
template <class Single>
struct Wgmma : Single {
  using Sums = typename Single::Sums;
  static constexpr int GROUP_WAVES = 4;

  // Rows of 128 bytes, swizzled, with 1024 bytes from each eight to the next.
  static ROCM_EP_INLINE u64 describe(const void* tile) {
    return (shared_address(tile) >> 4 & 0x3fff) | 1ull << 16 | 64ull << 32 | 1ull << 62;
  }

  // What this thread has written to LDS becomes visible to the matrix unit.
  static ROCM_EP_INLINE void publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  // `start(k)` starts the k-th of a step's four products.
  template <class Start>
  static ROCM_EP_INLINE void start_four(Start start) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < 4; ++k) start(k);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <int PENDING, int ACROSS>
  static ROCM_EP_INLINE void wait(Sums (&sums)[ACROSS]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    if constexpr (PENDING == 0) {  // or the compiler could read the sums before the wait
#pragma unroll
      for (Sums& atom : sums)
#pragma unroll
        for (float& sum : atom.at) asm volatile("" : "+f"(sum)::"memory");
    }
  }
};

struct WgmmaHalf : Wgmma<MmaLayout<f16>> {
  static constexpr bool MAY_LAG = true;

  ROCM_EP_WGMMA(32)
  ROCM_EP_WGMMA(64)
  ROCM_EP_WGMMA(96)
  ROCM_EP_WGMMA(128)
  ROCM_EP_WGMMA(192)
  ROCM_EP_WGMMA(256)

  template <int ACROSS>
  static ROCM_EP_INLINE void start_step(Sums (&sums)[ACROSS], const f16* left, const f16* right) {
    const u64 left_tile = describe(left), right_tile = describe(right);
    start_four([&](int k) { start(sums, left_tile + 2 * k, right_tile + 2 * k); });
  }
};

// The left operand passes through registers, to be rounded. They are in use until the step has ended.
struct WgmmaTf32 : Wgmma<MmaTf32> {
  static constexpr bool MAY_LAG = false;

  ROCM_EP_WGMMA_TF32(32, "%18,%19,%20,%21")
  ROCM_EP_WGMMA_TF32(64, "%34,%35,%36,%37")
  ROCM_EP_WGMMA_TF32(96, "%50,%51,%52,%53")
  ROCM_EP_WGMMA_TF32(128, "%66,%67,%68,%69")
  ROCM_EP_WGMMA_TF32(192, "%98,%99,%100,%101")
  ROCM_EP_WGMMA_TF32(256, "%130,%131,%132,%133")

  template <int ACROSS>
  static ROCM_EP_INLINE void start_step(Sums (&sums)[ACROSS], const float* left, const float* right) {
    // The tile may start at any row, so the swizzle is taken from the address.
    const u32 row = threadIdx.x / WAVE % GROUP_WAVES * 16 + threadIdx.x % 16;
    const u32 plain = shared_address(left) + row * 128 + threadIdx.x % WAVE / 16 * 16, first = plain ^ (plain >> 3 & 0x70);
    Left fragments[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) fragments[k] = rounded(load_matrices(first ^ 32 * k));
    const u64 right_tile = describe(right);
    start_four([&](int k) { start(sums, fragments[k], right_tile + 2 * k); });
  }
};

}  // namespace rocm_ep
