// Copying a tile into LDS.
#pragma once
#include "codes.cuh"

namespace rocm_ep {

// What a hook returns for a chunk that lies in memory just as the tile wants it.
// For any other chunk it returns what it has loaded, and `values()` computes the chunk from that. If that would take too
// many registers, it computes the chunk at once, and returns a Vec. For packed weights it returns a Piece of codes.cuh.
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

template <class Fetched, class = int>
constexpr int CODE_BITS_OF = 0;
template <class Fetched>
constexpr int CODE_BITS_OF<Fetched, decltype(+Fetched::CODE_BITS)> = Fetched::CODE_BITS;

// The chunks that one call of the hook gives.
template <class T, class Fetched, class = int>
constexpr int SPAN_OF = 1;
template <class T, class Fetched>
constexpr int SPAN_OF<T, Fetched, decltype(+Fetched::LENGTH)> = Fetched::LENGTH / CHUNK_LENGTH<T>;

// What a hook gave, on its way through registers. Nothing waits for the loads before `chunk` is called.
template <class Fetched, class = int>
struct Held {
  Bits<sizeof(Chunk)> bits;

  template <class Fetch>
  ROCM_EP_INLINE void start(bool exists, Fetch fetch) {
    if constexpr (IS_SOURCE<Fetched>) {
      const Fetched source = fetch();
      bits = start_chunk(source, source.valid & exists);
    } else {
      bits = {};
      if (exists) bits = bit_cast<Bits<sizeof(Chunk)>>(fetch());
    }
  }
  template <class T>
  ROCM_EP_INLINE Bits<sizeof(Chunk)> chunk(int) const {
    return bits;
  }
};

template <class Fetched>
struct Held<Fetched, decltype(+Fetched::LENGTH)> {
  Fetched raw;
  bool is_there;

  template <class Fetch>
  ROCM_EP_INLINE void start(bool exists, Fetch fetch) {
    raw = {};
    is_there = exists;
    if (exists) raw = fetch();
  }
  template <class T>
  ROCM_EP_INLINE Bits<sizeof(Chunk)> chunk(int i) const {
    if constexpr (CODE_BITS_OF<Fetched> > 0) return decoded<T>(raw, i);  // past K it is finite, and meets zeros
    else return Fetched::KEEPS_ZEROS || is_there ? raw.values().bits : Bits<sizeof(Chunk)>{};
  }
};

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
  static constexpr int SPAN = SPAN_OF<T, Fetched>, ROW_SPANS = ROW_CHUNKS / SPAN;
  static constexpr int PASSES = ceil_div(ROWS / RUN * ROW_SPANS, THREADS) * RUN;
  static_assert(ROW_CHUNKS % SPAN == 0);
  static constexpr bool DIRECT = Transport::DIRECT && IS_SOURCE<Fetched> && !TURNED;

  Held<Fetched> staged[DIRECT ? 1 : PASSES];

  // An element's place, but for the swizzle. Places add up if one of the columns starts a chunk.
  static __host__ __device__ constexpr int at(int row, int column) {
    return TURNED ? u32(column) / LENGTH * CHUNK_STRIDE + u32(column) % LENGTH * STRIDE + row : row * STRIDE + column;
  }

  // Where rows divide the block evenly, the compiler must see that a thread keeps its column.
  static ROCM_EP_INLINE int row(int pass) {
    if constexpr (THREADS % ROW_SPANS == 0) return (threadIdx.x / ROW_SPANS + pass / RUN * (THREADS / ROW_SPANS)) * RUN + pass % RUN;
    return (threadIdx.x + pass / RUN * THREADS) / ROW_SPANS * RUN + pass % RUN;
  }
  static ROCM_EP_INLINE int chunk(int pass) {
    return (threadIdx.x + (THREADS % ROW_SPANS == 0 ? 0 : pass / RUN * THREADS)) % ROW_SPANS * SPAN;
  }
  static ROCM_EP_INLINE bool takes_part(int pass) {
    return (pass / RUN + 1) * RUN * THREADS <= ROWS * ROW_SPANS || row(pass - pass % RUN) < ROWS;
  }
  static ROCM_EP_INLINE T* place(T* tile, int pass, int within_span = 0) {
    const u32 turn = LIE == Lie::swizzled ? row(THREADS % (8 * ROW_SPANS) == 0 ? 0 : pass) % 8u : 0;
    return tile + at(row(pass), ((chunk(pass) + within_span) ^ turn) * LENGTH);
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

  // Writes the chunks of RUN passes.
  static ROCM_EP_INLINE void write(T* tile, int first_pass, const Bits<sizeof(Chunk)>* chunks, int within_span = 0) {
    if constexpr (TURNED && RUN == 2) {
#pragma unroll
      for (int column = 0; column < LENGTH; ++column)
        *reinterpret_cast<u32*>(place(tile, first_pass, within_span) + column * STRIDE) =
            join_halves(chunks[0].words[column / 2], chunks[1].words[column / 2], column % 2);
    } else if constexpr (TURNED) {
#pragma unroll
      for (int column = 0; column < LENGTH; ++column) {
        Vec<T, RUN> run;
#pragma unroll
        for (int i = 0; i < RUN; ++i) run.at[i] = bit_cast<Vec<T, LENGTH>>(chunks[i]).at[column];
        store(place(tile, first_pass, within_span) + column * STRIDE, run);
      }
    } else {
      *reinterpret_cast<Bits<sizeof(Chunk)>*>(place(tile, first_pass, within_span)) = *chunks;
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
        staged[pass].start(inside(pass), [&] { return fetch(pass); });
      }
    }
  }

  ROCM_EP_INLINE void commit(T* tile) {
    if constexpr (!DIRECT) {
#pragma unroll
      for (int pass = 0; pass < PASSES; pass += RUN) {
        if (!takes_part(pass)) continue;
#pragma unroll
        for (int within_span = 0; within_span < SPAN; ++within_span) {
          Bits<sizeof(Chunk)> chunks[RUN];
#pragma unroll
          for (int i = 0; i < RUN; ++i) chunks[i] = staged[pass + i].template chunk<T>(within_span);
          write(tile, pass, chunks, within_span);
        }
      }
    }
  }
};

}  // namespace rocm_ep
