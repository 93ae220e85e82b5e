// The two halves of every tiled kernel: copying a tile into LDS, and multiplying tiles with an atom.
#pragma once
#include "fma_atom.cuh"

namespace rocm_ep {

// What a hook returns for a chunk that lies in memory just as the tile wants it.
// For any other chunk it computes the values, and returns a Vec.
template <class T>
struct Source {
  const T* address;
  bool valid;  // if not, the chunk is zeros and the address is never read
};

// The padding of a quantised image is its zero point. Past the end of K it does no harm: the other operand is zero.
template <class T>
struct PaddedSource {
  const T* address;
  bool valid;
  T padding;
};

template <class T>
ROCM_EP_INLINE Bits<sizeof(Chunk)> start_chunk(const Source<T>& source, bool valid) {
  return start_load<CHUNK_LENGTH<T>>(source.address, valid).bits;
}
template <class T>
ROCM_EP_INLINE Bits<sizeof(Chunk)> start_chunk(const PaddedSource<T>& source, bool valid) {
  const u32 word = bit_cast<u8>(source.padding) * 0x01010101u;
  Bits<sizeof(Chunk)> bits = {{word, word, word, word}};
  if (valid) bits = *reinterpret_cast<const Bits<sizeof(Chunk)>*>(source.address);
  return bits;
}

// The transport of a card that cannot copy straight into LDS.
struct StagedTransport {
  static constexpr bool DIRECT = false;

  static ROCM_EP_INLINE void end_group() {}
  template <int PENDING>
  static ROCM_EP_INLINE void wait() {}
};

template <class Fetched>
constexpr bool IS_SOURCE = false;
template <class T>
constexpr bool IS_SOURCE<Source<T>> = true;
template <class T>
constexpr bool IS_SOURCE<PaddedSource<T>> = true;

template <class Atom, class = bool>
constexpr bool READS_SWIZZLED = false;
template <class Atom>
constexpr bool READS_SWIZZLED<Atom, decltype(!Atom::READS_SWIZZLED)> = true;

// Direct copies are twice as fast into whole lines of LDS as into padded rows. Only halves are read across K so.
template <class Atom, class Transport, int COLUMNS, bool ACROSS_K = false>
constexpr bool IS_SWIZZLED = Transport::DIRECT && READS_SWIZZLED<Atom> && COLUMNS * sizeof(typename Atom::Element) % 128 == 0 &&
                             (!ACROSS_K || sizeof(typename Atom::Element) == 2);

// A block's copy of a ROWS x COLUMNS tile, a chunk at a time. `issue` starts the loads and `commit`
// finishes them, so arithmetic placed between the two hides their latency.
template <class T, class Fetched, class Transport, int ROWS, int COLUMNS, int THREADS, bool SWIZZLED = false>
struct TileCopy {
  static constexpr int LENGTH = CHUNK_LENGTH<T>;
  // Consecutive rows lie in different banks: through an odd number of chunks, or through a swizzle of eight.
  static constexpr int STRIDE = SWIZZLED ? COLUMNS : (COLUMNS / LENGTH | 1) * LENGTH;
  static constexpr int SIZE = ROWS * STRIDE;
  static constexpr int ROW_CHUNKS = COLUMNS / LENGTH;
  static constexpr int PASSES = ceil_div(ROWS * ROW_CHUNKS, THREADS);
  static constexpr bool DIRECT = Transport::DIRECT && IS_SOURCE<Fetched>;

  Bits<sizeof(Chunk)> staged[DIRECT ? 1 : PASSES];

  // Where rows divide the block evenly, the compiler must see that a thread keeps its column.
  static ROCM_EP_INLINE int row(int pass) {
    if constexpr (THREADS % ROW_CHUNKS == 0) return threadIdx.x / ROW_CHUNKS + pass * (THREADS / ROW_CHUNKS);
    return (threadIdx.x + pass * THREADS) / ROW_CHUNKS;
  }
  static ROCM_EP_INLINE int chunk(int pass) {
    return (threadIdx.x + (THREADS % ROW_CHUNKS == 0 ? 0 : pass * THREADS)) % ROW_CHUNKS;
  }
  static ROCM_EP_INLINE bool takes_part(int pass) { return (pass + 1) * THREADS <= ROWS * ROW_CHUNKS || row(pass) < ROWS; }
  static ROCM_EP_INLINE T* place(T* tile, int pass) {
    const u32 turn = SWIZZLED ? row(THREADS % (8 * ROW_CHUNKS) == 0 ? 0 : pass) % 8u : 0;
    return tile + row(pass) * STRIDE + (chunk(pass) ^ turn) * LENGTH;
  }

  template <class Stored>
  static ROCM_EP_INLINE void copy(T* to, const Source<Stored>& source, bool valid) {
    Transport::copy_or_zero(to, source.address, valid);
  }
  template <class Stored>
  static ROCM_EP_INLINE void copy(T* to, const PaddedSource<Stored>& source, bool valid) {
    if (valid) Transport::copy(to, source.address);
    else *reinterpret_cast<Bits<sizeof(Chunk)>*>(to) = start_chunk(source, false);
  }

  // `inside(pass)` says whether the chunk exists. `fetch(pass)` must be safe to call either way.
  template <class Inside, class Fetch>
  ROCM_EP_INLINE void issue(T* tile, Inside inside, Fetch fetch) {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      if (!takes_part(pass)) continue;
      if constexpr (IS_SOURCE<Fetched>) {
        const Fetched source = fetch(pass);
        const bool valid = source.valid & inside(pass);
        if constexpr (DIRECT) {
          copy(place(tile, pass), source, valid);
        } else {
          staged[pass] = start_chunk(source, valid);
        }
      } else {
        Bits<sizeof(Chunk)> bits = {};
        if (inside(pass)) bits = bit_cast<Bits<sizeof(Chunk)>>(fetch(pass));
        staged[pass] = bits;
      }
    }
  }

  ROCM_EP_INLINE void commit(T* tile) {
    if constexpr (!DIRECT) {
#pragma unroll
      for (int pass = 0; pass < PASSES; ++pass)
        if (takes_part(pass)) *reinterpret_cast<Bits<sizeof(Chunk)>*>(place(tile, pass)) = staged[pass];
    }
  }
};

// Such an atom has several waves multiply a whole step at once, straight from swizzled tiles.
template <class Atom, class = int>
constexpr bool IS_GROUP_ATOM = false;
template <class Atom>
constexpr bool IS_GROUP_ATOM<Atom, decltype(+Atom::GROUP_WAVES)> = true;

template <class Atom, class = void>
constexpr bool MUST_SETTLE = false;
template <class Atom>
constexpr bool MUST_SETTLE<Atom, decltype(Atom::settle(*static_cast<typename Atom::Sums*>(nullptr)))> = true;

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

  template <int DEPTH, int LEFT_STRIDE, int RIGHT_STRIDE, bool RIGHT_TRANSPOSED>
  ROCM_EP_INLINE void multiply(const T* left, const T* right) {
    const int lane = threadIdx.x % WAVE;
    // A scalar atom's step is hundreds of instructions: unrolling it would only spill.
    constexpr int UNROLL = Atom::DEPTH == CHUNK_LENGTH<T> ? 1 : DEPTH / Atom::DEPTH;
#pragma unroll UNROLL
    for (int k = 0; k < DEPTH; k += Atom::DEPTH) {
      typename Atom::Left a[DOWN];
#pragma unroll
      for (int i = 0; i < DOWN; ++i) a[i] = Atom::load_left(left + 16 * i * LEFT_STRIDE + k, LEFT_STRIDE, lane);
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) {
        const typename Atom::Right b =
            RIGHT_TRANSPOSED ? Atom::load_right_transposed(right + k * RIGHT_STRIDE + 16 * j, RIGHT_STRIDE, lane)
                             : Atom::load_right(right + 16 * j * RIGHT_STRIDE + k, RIGHT_STRIDE, lane);
#pragma unroll
        for (int i = 0; i < DOWN; ++i) Atom::multiply(sums[i][j], a[i], b);
      }
      if constexpr (MUST_SETTLE<Atom>) settle();
    }
  }

  ROCM_EP_INLINE void settle() {
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) Atom::settle(sums[i][j]);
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

  // Writes the sums to LDS, as pairs where the atom has them side by side.
  template <class Sum>
  ROCM_EP_INLINE void spill(Sum* corner, int stride) {
    constexpr int RUN = Atom::NEIGHBOURS;
    const int lane = threadIdx.x % WAVE;
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int j = 0; j < ACROSS; ++j)
#pragma unroll
        for (int s = 0; s < Atom::SUMS; s += RUN) {
          Vec<Sum, RUN> run;
#pragma unroll
          for (int k = 0; k < RUN; ++k) run.at[k] = sums[i][j].at[s + k];
          store(corner + (16 * i + Atom::row(lane, s)) * stride + 16 * j + Atom::column(lane, s), run);
        }
  }
};

// Rows of sums in LDS are padded by one chunk.
__host__ __device__ constexpr int sums_stride(int columns) { return columns + CHUNK_LENGTH<float>; }

}  // namespace rocm_ep
