// Multiplying tiles in LDS with an atom.
#pragma once
#include "fma_atom.cuh"
#include "tile_copy.cuh"

namespace rocm_ep {

template <class Atom, class = bool>
constexpr bool READS_SWIZZLED = false;
template <class Atom>
constexpr bool READS_SWIZZLED<Atom, decltype(!Atom::READS_SWIZZLED)> = true;

// How an atom wants a tile with rows of this length. Those that read swizzled tiles can also read across K, and
// direct copies are twice as fast into whole lines of LDS as into padded rows. Only halves are read across K so.
template <class Atom, class Transport>
__host__ __device__ constexpr Lie lie_for(int columns, bool across_k = false) {
  constexpr int BYTES = sizeof(typename Atom::Element);
  if (!READS_SWIZZLED<Atom>) return across_k ? Lie::turned : Lie::padded;
  return Transport::DIRECT && columns * BYTES % 128 == 0 && (!across_k || BYTES == 2) ? Lie::swizzled : Lie::padded;
}

// Such an atom has several waves multiply a whole step at once, straight from swizzled tiles.
template <class Atom, class = int>
constexpr bool IS_GROUP_ATOM = false;
template <class Atom>
constexpr bool IS_GROUP_ATOM<Atom, decltype(+Atom::GROUP_WAVES)> = true;

template <class Atom, class = bool>
constexpr bool MAY_LAG = false;
template <class Atom>
constexpr bool MAY_LAG<Atom, decltype(!Atom::MAY_LAG)> = Atom::MAY_LAG;

template <class Atom, class = bool>
constexpr bool MUST_SETTLE = false;
template <class Atom>
constexpr bool MUST_SETTLE<Atom, decltype(!Atom::MUST_SETTLE)> = true;

// The ROWS x COLUMNS sums that one wave keeps in registers.
template <class Atom, int ROWS, int COLUMNS>
struct WaveTile {
  using T = typename Atom::Element;
  static constexpr int DOWN = ROWS / 16;
  static constexpr int ACROSS = COLUMNS / 16;

  typename Atom::Sums sums[DOWN][ACROSS] = {};

  static ROCM_EP_INLINE Chunk* lds() {
    if constexpr (READS_SWIZZLED<Atom>) return Atom::lds();
    else return shared_memory;
  }
  // The first row of the left tile that the wave's atoms address.
  static ROCM_EP_INLINE int first_row(int own) {
    if constexpr (IS_GROUP_ATOM<Atom>) return own - own % (Atom::GROUP_WAVES * ROWS);
    else return own;
  }

  template <class Transport>
  static __host__ __device__ constexpr Lie lie(int columns, bool across_k) {
    return lie_for<Atom, Transport>(columns, across_k);
  }

  // The 16 columns from `first` of a right operand, which `Copy` has laid out, at the depth `k`.
  template <class Copy, bool ACROSS_K>
  static ROCM_EP_INLINE typename Atom::Right load_right(const T* right, int first, int k) {
    const int lane = threadIdx.x % WAVE;
    if constexpr (!ACROSS_K) return Atom::load_right(right + Copy::at(first, k), Copy::STRIDE, lane);
    else if constexpr (!Copy::TURNED) return Atom::load_right_transposed(right + Copy::at(k, first), Copy::STRIDE, lane);
    else return Atom::gather_right(right + Copy::at(k, first), [](int column) { return Copy::at(0, column); }, lane);
  }

  template <int DEPTH, class LeftCopy, class RightCopy, bool RIGHT_ACROSS_K>
  ROCM_EP_INLINE void multiply(const T* left, const T* right) {
    // A scalar atom's step is hundreds of instructions: unrolling it would only spill.
    constexpr int UNROLL = Atom::DEPTH == CHUNK_LENGTH<T> ? 1 : DEPTH / Atom::DEPTH;
#pragma unroll UNROLL
    for (int k = 0; k < DEPTH; k += Atom::DEPTH) {
      typename Atom::Left a[DOWN];
#pragma unroll
      for (int i = 0; i < DOWN; ++i) a[i] = Atom::load_left(left + LeftCopy::at(16 * i, k), LeftCopy::STRIDE, threadIdx.x % WAVE);
      accumulate<RightCopy, RIGHT_ACROSS_K>(a, right, k);
    }
  }

  // One step of the atom, with the left operand in registers.
  template <class RightCopy, bool RIGHT_ACROSS_K>
  ROCM_EP_INLINE void accumulate(const typename Atom::Left (&a)[DOWN], const T* right, int k) {
#pragma unroll
    for (int j = 0; j < ACROSS; ++j) {
      const typename Atom::Right b = load_right<RightCopy, RIGHT_ACROSS_K>(right, 16 * j, k);
#pragma unroll
      for (int i = 0; i < DOWN; ++i) Atom::multiply(sums[i][j], a[i], b);
    }
    if constexpr (MUST_SETTLE<Atom>) settle_all();
  }

  ROCM_EP_INLINE void settle_all() {
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) settle(sums[i][j]);
  }

  // Calls `visit(row, column, sum)` for each of this lane's sums.
  template <class Visit>
  ROCM_EP_INLINE void for_each(Visit visit) {
    const int lane = threadIdx.x % WAVE;
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int j = 0; j < ACROSS; ++j)
#pragma unroll
        for (int s = 0; s < Atom::SUMS; ++s)
          visit(16 * i + Atom::row(lane, s), 16 * j + Atom::column(lane, s), sums[i][j].at[s]);
  }

  // Writes the i-th row of atoms to LDS, as pairs where the atom has them side by side.
  template <class Sum>
  ROCM_EP_INLINE void spill_row(int i, Sum* corner, int stride) const {
    constexpr int RUN = Atom::NEIGHBOURS;
    const int lane = threadIdx.x % WAVE;
#pragma unroll
    for (int j = 0; j < ACROSS; ++j)
#pragma unroll
      for (int s = 0; s < Atom::SUMS; s += RUN) {
        Vec<Sum, RUN> run;
#pragma unroll
        for (int k = 0; k < RUN; ++k) run.at[k] = sums[i][j].at[s + k];
        store(corner + Atom::row(lane, s) * stride + 16 * j + Atom::column(lane, s), run);
      }
  }
  template <class Sum>
  ROCM_EP_INLINE void spill(Sum* corner, int stride) const {
#pragma unroll
    for (int i = 0; i < DOWN; ++i) spill_row(i, corner + 16 * i * stride, stride);
  }
};

// Rows of sums in LDS are padded by one chunk.
__host__ __device__ constexpr int sums_stride(int columns) { return columns + CHUNK_LENGTH<float>; }

}  // namespace rocm_ep
