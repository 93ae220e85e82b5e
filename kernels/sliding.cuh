// A form of Gemm for a convolution that slides along its rows, for group atoms, which can outrun the copies.
//
// A row of the GEMM is a position in a padded line, so the left tile for each tap is the same one, some rows further
// on. It is copied once for all TAPS. The last REACH positions of a line have no output.
//
// The Problem is the direct form's. It also gives the sizes `width`, of a line, `positions`, of all padded lines, and
// `bands`, which one tap's channels fill exactly, and the hook line(position).
#pragma once
#include "gemm.cuh"

namespace rocm_ep {

template <int TAPS, int DILATION>
struct Sliding : Direct {
  static constexpr int REACH = (TAPS - 1) * DILATION;
  static constexpr bool SLIDES = true;

  template <class T, class Fetched, class Transport, int ROWS, int STEP, int THREADS, Lie LIE>
  using LeftCopy = TileCopy<T, Fetched, Transport, ROWS + ceil_div(REACH, 8) * 8, STEP, THREADS, LIE>;

  template <class Problem>
  static ROCM_EP_INLINE auto rows(const Problem& p) {
    return p.positions;
  }
  template <class Problem, class Index>
  static ROCM_EP_INLINE Index output_row(const Problem& p, Index position, int) {
    const Index line = p.line(lesser<Index>(position, p.positions - 1)), place = position - line * (p.width + REACH);
    return place < p.width ? line * p.width + place : p.rows;
  }

  // Steps go through the taps of one band, and then on to the next band.
  template <class Gemm, class Atom, class Transport, class Problem>
  static ROCM_EP_INLINE void multiply(const Problem& p, const typename Gemm::Place& at, typename Gemm::Tile& tile) {
    using Index = typename Problem::Index;
    using CopyA = typename Gemm::CopyA;
    using CopyB = typename Gemm::CopyB;
    constexpr int AHEAD = Gemm::AHEAD, LAG = Gemm::LAG, STAGES = AHEAD + LAG + 1;
    static_assert(LAG + AHEAD <= TAPS && CopyA::ROW_CHUNKS == BAND);
    auto* const lefts = reinterpret_cast<typename Gemm::T*>(Gemm::Tile::lds());
    auto* const rights = lefts + Gemm::LEFT_STAGES * CopyA::SIZE;
    const Index all_bands = p.depth / (BAND * Gemm::LENGTH);
    // From a band of the first tap to the next one of that tap.
    const auto advance = [&](Index& band, Index& left) {
      band += --left == 0 ? 1 + (TAPS - 1) * p.bands : 1;
      left = left == 0 ? p.bands : left;
    };

    if constexpr (!Gemm::EARLY_WEIGHTS) await_inputs();
    typename Gemm::Right right(p, at);
    Index right_band = 0, right_left = p.bands;
    int right_tap = 0, filling = 0;
    const auto issue_right = [&] {
      auto* const stage = rights + filling * CopyB::SIZE;
      if (right_band < all_bands) {
        right.issue(p, at, right_band + right_tap * p.bands, stage);
        right.copy.commit(stage);
      }
      filling = filling + 1 == STAGES ? 0 : filling + 1;
      right_tap = right_tap + 1 == TAPS ? 0 : right_tap + 1;
      if (right_tap == 0) advance(right_band, right_left);
    };
#pragma unroll 1
    for (int i = 0; i < AHEAD; ++i) issue_right();
    if constexpr (Gemm::EARLY_WEIGHTS) await_inputs();

    // A position past a line's last pixel is what an earlier pixel sees through a later tap.
    CopyA copy;
    typename Problem::Line_a lines[CopyA::PASSES];
    Index tap_bands[CopyA::PASSES];
#pragma unroll
    for (int pass = 0; pass < CopyA::PASSES; ++pass) {
      const Index position = lesser<Index>(at.top + CopyA::row(pass), p.positions - 1);
      const Index line = p.line(position), place = position - line * (p.width + REACH);
      const Index tap = ceil_div(greater<Index>(place + 1 - p.width, 0), DILATION);
      lines[pass] = p.a_line(at.batch, line * p.width + greater<Index>(place - tap * DILATION, 0));
      tap_bands[pass] = tap * p.bands;
    }
    Index band = 0, left = p.bands;
    const auto issue_left = [&](int stage) {
      copy.issue(
          lefts + stage * CopyA::SIZE, [](int) { return true; },
          [&](int pass) { return p.a(lines[pass], band + tap_bands[pass], CopyA::chunk(pass)); });
    };
    issue_left(0);
    copy.commit(lefts);
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) Transport::end_group();

    const int first_row = Gemm::Tile::first_row(Gemm::wave_top());
#pragma unroll 1
    for (int stage = 0, reading = 0; band < all_bands; stage ^= 1) {
      advance(band, left);
#pragma unroll 1
      for (int tap = 0; tap < TAPS; ++tap) {
        Transport::template wait<AHEAD - 1>();
        Atom::publish();
        __syncthreads();
        Atom::start_step(tile.sums[0], lefts + stage * CopyA::SIZE + CopyA::at(first_row + tap * DILATION, 0),
                         rights + reading * CopyB::SIZE);
        reading = reading + 1 == STAGES ? 0 : reading + 1;
        if (tap == LAG && band < all_bands) issue_left(stage ^ 1);
        if (tap == TAPS - 1 && band < all_bands) copy.commit(lefts + (stage ^ 1) * CopyA::SIZE);
        issue_right();
        Transport::end_group();
        Atom::template wait<LAG>(tile.sums[0]);
      }
    }
    if constexpr (LAG) Atom::template wait<0>(tile.sums[0]);
  }
};

}  // namespace rocm_ep
