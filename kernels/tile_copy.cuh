// Copying a tile into LDS.
#pragma once
#include "convert.cuh"

namespace rocm_ep {

// What a hook returns for a chunk that lies in memory just as the tile wants it.
// For any other chunk it computes the values, and returns a Vec.
template <class T, class Index>
struct Source {
  const T* tensor;
  Index offset;
  bool valid;  // if not, the chunk is zeros and memory is not read
};

// The padding of a quantised image is its zero point. Past the end of K it does no harm: the other operand is zero.
template <class T, class Index>
struct PaddedSource : Source<T, Index> {
  T padding;
};

// An architecture's header may have a better way, for offsets of 32 bits.
template <class T, class Index>
ROCM_EP_INLINE Bits<sizeof(Chunk)> chunk_or_zeros(const T* tensor, Index offset, bool valid) {
  return start_load<CHUNK_LENGTH<T>>(tensor + offset, valid).bits;
}

template <class T, class Index>
ROCM_EP_INLINE Bits<sizeof(Chunk)> start_chunk(const Source<T, Index>& source, bool valid) {
  return chunk_or_zeros(source.tensor, source.offset, valid);
}
template <class T, class Index>
ROCM_EP_INLINE Bits<sizeof(Chunk)> start_chunk(const PaddedSource<T, Index>& source, bool valid) {
  const u32 word = bit_cast<u8>(source.padding) * 0x01010101u;
  Bits<sizeof(Chunk)> bits = {{word, word, word, word}};
  if (valid) bits = *reinterpret_cast<const Bits<sizeof(Chunk)>*>(source.tensor + source.offset);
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
template <class T, class Index>
constexpr bool IS_SOURCE<Source<T, Index>> = true;
template <class T, class Index>
constexpr bool IS_SOURCE<PaddedSource<T, Index>> = true;

// How a tile lies in LDS, so that neither its copy nor its readers meet in a bank.
enum class Lie {
  padded,    // rows of an odd number of chunks
  swizzled,  // whole lines, in which the row turns the order of eight chunks
  turned,    // transposed: each column becomes a padded row, and the columns of each chunk are skewed from the last's
};

// A block's copy of a ROWS x COLUMNS tile, a chunk at a time. `issue` starts the loads and `commit`
// finishes them, so arithmetic placed between the two hides their latency.
template <class T, class Fetched, class Transport, int ROWS, int COLUMNS, int THREADS, Lie LIE>
struct TileCopy {
  static constexpr int LENGTH = CHUNK_LENGTH<T>;
  static constexpr bool TURNED = LIE == Lie::turned;
  static constexpr int ROW_CHUNKS = COLUMNS / LENGTH;
  static constexpr int STRIDE = LIE == Lie::swizzled ? COLUMNS : ((TURNED ? ROWS : COLUMNS) / LENGTH | 1) * LENGTH;
  // The chunks of one row are written at once, and so must start evenly spread over the eight chunks of a line.
  static constexpr int CHUNK_STRIDE = LENGTH * (STRIDE + (greater(8 / ROW_CHUNKS, 1) + 7 * STRIDE) % 8);
  static constexpr int SIZE = TURNED ? ROW_CHUNKS * CHUNK_STRIDE : ROWS * STRIDE;
  // A thread that turns short elements takes neighbouring rows, and writes a word of them at once.
  static constexpr int RUN = TURNED && ROWS * ROW_CHUNKS >= THREADS * LENGTH / 4 ? LENGTH / 4 : 1;
  static constexpr int PASSES = ceil_div(ROWS / RUN * ROW_CHUNKS, THREADS) * RUN;
  static constexpr bool DIRECT = Transport::DIRECT && IS_SOURCE<Fetched> && !TURNED;

  Bits<sizeof(Chunk)> staged[DIRECT ? 1 : PASSES];

  // An element's place, but for the swizzle. Places add up if one of the columns starts a chunk.
  static __host__ __device__ constexpr int at(int row, int column) {
    return TURNED ? u32(column) / LENGTH * CHUNK_STRIDE + u32(column) % LENGTH * STRIDE + row : row * STRIDE + column;
  }

  // Where rows divide the block evenly, the compiler must see that a thread keeps its column.
  static ROCM_EP_INLINE int row(int pass) {
    if constexpr (THREADS % ROW_CHUNKS == 0) return (threadIdx.x / ROW_CHUNKS + pass / RUN * (THREADS / ROW_CHUNKS)) * RUN + pass % RUN;
    return (threadIdx.x + pass / RUN * THREADS) / ROW_CHUNKS * RUN + pass % RUN;
  }
  static ROCM_EP_INLINE int chunk(int pass) {
    return (threadIdx.x + (THREADS % ROW_CHUNKS == 0 ? 0 : pass / RUN * THREADS)) % ROW_CHUNKS;
  }
  static ROCM_EP_INLINE bool takes_part(int pass) {
    return (pass / RUN + 1) * RUN * THREADS <= ROWS * ROW_CHUNKS || row(pass - pass % RUN) < ROWS;
  }
  static ROCM_EP_INLINE T* place(T* tile, int pass) {
    const u32 turn = LIE == Lie::swizzled ? row(THREADS % (8 * ROW_CHUNKS) == 0 ? 0 : pass) % 8u : 0;
    return tile + at(row(pass), (chunk(pass) ^ turn) * LENGTH);
  }

  template <class Stored, class Index>
  static ROCM_EP_INLINE void copy(T* to, const Source<Stored, Index>& source, bool valid) {
    Transport::copy_or_zero(to, source.tensor + source.offset, valid);
  }
  template <class Stored, class Index>
  static ROCM_EP_INLINE void copy(T* to, const PaddedSource<Stored, Index>& source, bool valid) {
    if (valid) Transport::copy(to, source.tensor + source.offset);
    else *reinterpret_cast<Bits<sizeof(Chunk)>*>(to) = start_chunk(source, false);
  }

  // Starts to load a chunk into registers.
  template <class Fetch>
  static ROCM_EP_INLINE Bits<sizeof(Chunk)> start(bool exists, Fetch fetch) {
    if constexpr (IS_SOURCE<Fetched>) {
      const Fetched source = fetch();
      return start_chunk(source, source.valid & exists);
    } else {
      Bits<sizeof(Chunk)> bits = {};
      if (exists) bits = bit_cast<Bits<sizeof(Chunk)>>(fetch());
      return bits;
    }
  }

  // Writes the chunks of RUN passes.
  static ROCM_EP_INLINE void write(T* tile, int first_pass, const Bits<sizeof(Chunk)>* chunks) {
    if constexpr (TURNED && RUN == 2) {
#pragma unroll
      for (int column = 0; column < LENGTH; ++column)
        *reinterpret_cast<u32*>(place(tile, first_pass) + column * STRIDE) =
            join_halves(chunks[0].words[column / 2], chunks[1].words[column / 2], column % 2);
    } else if constexpr (TURNED) {
#pragma unroll
      for (int column = 0; column < LENGTH; ++column) {
        Vec<T, RUN> run;
#pragma unroll
        for (int i = 0; i < RUN; ++i) run.at[i] = bit_cast<Vec<T, LENGTH>>(chunks[i]).at[column];
        store(place(tile, first_pass) + column * STRIDE, run);
      }
    } else {
      *reinterpret_cast<Bits<sizeof(Chunk)>*>(place(tile, first_pass)) = *chunks;
    }
  }

  // `inside(pass)` says whether the chunk exists. `fetch(pass)` must be safe to call either way.
  template <class Inside, class Fetch>
  ROCM_EP_INLINE void issue(T* tile, Inside inside, Fetch fetch) {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      if (!takes_part(pass)) continue;
      if constexpr (DIRECT) {
        const Fetched source = fetch(pass);
        copy(place(tile, pass), source, source.valid & inside(pass));
      } else {
        staged[pass] = start(inside(pass), [&] { return fetch(pass); });
      }
    }
  }

  ROCM_EP_INLINE void commit(T* tile) {
    if constexpr (!DIRECT) {
#pragma unroll
      for (int pass = 0; pass < PASSES; pass += RUN)
        if (takes_part(pass)) write(tile, pass, staged + pass);
    }
  }
};

}  // namespace rocm_ep
