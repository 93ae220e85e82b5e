// Runs the threads of one block at a time, on one host thread.
#pragma once

#include <cstdint>
#include <string>

#include "../device/abi.h"
#include "machine.h"
#include "matrix.h"

namespace emulator {

// A launch, as the workers see it.
struct Grid {
  const Kernel* kernel;
  void* const* arguments;
  Dim3 blocks, threads;
  size_t static_lds_bytes, dynamic_lds_bytes;
};

// The variables that kernels read.
struct Position {
  Dim3 thread, block, block_size, grid_size;
};

// The toolchain refuses a frame of half this size, as AMD's compiler does. The odd part spreads the tops of the
// stacks over the cache's sets.
constexpr size_t kFiberStackBytes = (256 << 10) + 17 * 64;
constexpr size_t kFiberStacksBytes = (kMaxBlockThreads + 1) * kFiberStackBytes;

// A block starts as a plain loop over its threads. If one of them has to wait, the rest become fibers. Then each wave
// runs until it reaches a barrier, its lanes handing over directly to each other between wave operations.
class BlockRunner {
 public:
  explicit BlockRunner(char* stacks);

  void begin(const Grid& grid);

  // Runs the block with this flat index. Throws if its threads diverge.
  void run(uint64_t index);

  const Position& position() const { return position_; }

  // What kernels call as emulator_wait. `thread` is their threadIdx, which is this object's first member.
  static void wait(Dim3* thread, unsigned site, void* operands, const char* file);

 private:
  struct Fiber {
    void* stack_pointer;
    Fiber* next;  // runs when this one waits
    void* operands;
    const char* file;
    Dim3 index;
    unsigned site;  // where it waits
  };

  static void run_plain_loop(void* runner);
  static void run_thread(void* runner);
  void resume(Fiber& fiber);
  void reshuffle();
  void become_fibers();
  void run_fibers();
  const Fiber* run_wave(unsigned wave);
  Fiber* link_lanes(Fiber* lanes, uint64_t mask);
  void perform(const Fiber& first, Fiber* lanes, uint64_t live);
  void count_votes();
  static std::string describe(const Fiber& fiber);

  Position position_;
  Fiber* current_;
  Fiber scheduler_, plain_loop_;
  Grid grid_;
  unsigned thread_count_, padded_count_;
  unsigned order_;       // the thread with turn i is i ^ order_
  unsigned plain_turn_;  // how far the plain loop got
  bool cooperative_;
  const Fiber* already_waiting_;
  uint64_t random_;
  uint64_t wave_steps_ = 0;
  char* stacks_;
  unsigned wave_size_;
  bool flush_half_subnormals_;
  MatrixUnit* multiply_;
  Fiber fibers_[kMaxBlockThreads];
};

}  // namespace emulator
