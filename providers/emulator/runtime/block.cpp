#include "block.h"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "counts.h"
#include "error.h"
#include "fiber.h"

namespace emulator {
namespace {

constexpr unsigned kNotStarted = ~0u;

Operation operation_at(unsigned site) { return static_cast<Operation>(site & ((1 << kLineShift) - 1)); }

uint64_t first_bits(unsigned count) { return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0}; }

// SplitMix64.
uint64_t next_random(uint64_t& state) {
  uint64_t value = state += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

MatrixUnit* fastest_matrix_unit() {
#ifdef __x86_64__
  // Every processor with AVX2 and FMA has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return multiply_avx2;
#endif
  return multiply_portable;
}

const char* name_of(Operation operation) {
  switch (operation) {
    case kBarrier:
      return "barrier";
    case kWaveBarrier:
      return "wave barrier";
    case kShuffle:
      return "shuffle";
    case kBallot:
      return "ballot";
    case kReadFirstLane:
      return "readfirstlane";
    default:
      return "matrix instruction";
  }
}

}  // namespace

BlockRunner::BlockRunner(char* stacks)
    : scheduler_{},
      plain_loop_{},
      stacks_(stacks),
      wave_size_(machine().wave_size),
      flush_half_subnormals_(machine().mfma_flushes_half_subnormals),
      multiply_(fastest_matrix_unit()) {
  static_assert(std::is_standard_layout_v<BlockRunner>, "wait() finds the runner by its first member");
  plain_loop_.next = &scheduler_;
}

void BlockRunner::begin(const Grid& grid) {
  grid_ = grid;
  position_.block_size = grid.threads;
  position_.grid_size = grid.blocks;
  thread_count_ = 0;
  for (unsigned z = 0; z < grid.threads.z; ++z) {
    for (unsigned y = 0; y < grid.threads.y; ++y) {
      for (unsigned x = 0; x < grid.threads.x; ++x) fibers_[thread_count_++].index = {x, y, z};
    }
  }
  padded_count_ = std::bit_ceil(thread_count_);
}

void BlockRunner::run(uint64_t index) {
  const Dim3 blocks = grid_.blocks;
  position_.block = {static_cast<unsigned>(index % blocks.x), static_cast<unsigned>(index / blocks.x % blocks.y),
                     static_cast<unsigned>(index / blocks.x / blocks.y)};
  random_ = machine().seed;
  random_ = next_random(random_) ^ index;
  reshuffle();
  cooperative_ = false;
  plain_loop_.stack_pointer = prepare_stack(stacks_ + kFiberStacksBytes, run_plain_loop, this);
  resume(plain_loop_);
  wave_steps_ = (thread_count_ + wave_size_ - 1) / wave_size_;
  if (plain_loop_.site != kExit) {
    become_fibers();
    run_fibers();
  }
  counts[kWaveSteps] += wave_steps_;
}

void BlockRunner::wait(Dim3* thread, unsigned site, void* operands, const char* file) {
  BlockRunner& runner = *reinterpret_cast<BlockRunner*>(thread);
  Fiber& self = *runner.current_;
  Fiber& next = *self.next;
  self.site = site;
  self.operands = operands;
  self.file = file;
  runner.current_ = &next;
  runner.position_.thread = next.index;
  emulator_switch(&self.stack_pointer, next.stack_pointer);
}

void BlockRunner::run_plain_loop(void* runner) {
  BlockRunner& self = *static_cast<BlockRunner*>(runner);
  const Kernel kernel = *self.grid_.kernel;
  for (unsigned turn = 0; turn < self.padded_count_ && !self.cooperative_; ++turn) {
    const unsigned thread = turn ^ self.order_;
    if (thread >= self.thread_count_) continue;
    self.plain_turn_ = turn;
    self.position_.thread = self.fibers_[thread].index;
    kernel.call(kernel.function, self.grid_.arguments);
  }
  wait(&self.position_.thread, kExit, nullptr, nullptr);
}

void BlockRunner::run_thread(void* runner) {
  BlockRunner& self = *static_cast<BlockRunner*>(runner);
  self.grid_.kernel->call(self.grid_.kernel->function, self.grid_.arguments);
  wait(&self.position_.thread, kExit, nullptr, nullptr);
}

void BlockRunner::resume(Fiber& fiber) {
  current_ = &fiber;
  position_.thread = fiber.index;
  emulator_switch(&scheduler_.stack_pointer, fiber.stack_pointer);
}

// An XOR keeps each wave together, and puts either of any two threads first half of the time.
void BlockRunner::reshuffle() { order_ = next_random(random_) & (padded_count_ - 1); }

void BlockRunner::become_fibers() {
  cooperative_ = true;
  for (unsigned thread = 0; thread < thread_count_; ++thread) {
    Fiber& fiber = fibers_[thread];
    const unsigned turn = thread ^ order_;
    if (turn < plain_turn_) {
      fiber.site = kExit;
    } else if (turn == plain_turn_) {
      plain_loop_.index = fiber.index;
      fiber = plain_loop_;
      already_waiting_ = &fiber;
    } else {
      fiber.site = kNotStarted;
      fiber.stack_pointer = prepare_stack(stacks_ + (thread + 1) * kFiberStackBytes, run_thread, this);
    }
  }
}

void BlockRunner::run_fibers() {
  const unsigned wave_turns = std::max(padded_count_ / wave_size_, 1u);
  for (;; reshuffle()) {
    const Fiber* first = nullptr;
    for (unsigned turn = 0; turn < wave_turns; ++turn) {
      const unsigned wave = turn ^ (order_ / wave_size_);
      const Fiber* waiting = wave * wave_size_ < thread_count_ ? run_wave(wave) : nullptr;
      if (!first) first = waiting;
      if (waiting && waiting->site != first->site) {
        fail(hipErrorLaunchFailure, "divergent barrier: ", describe(*first), ", but ", describe(*waiting));
      }
    }
    if (!first) return;
    if (first->operands) count_votes();
  }
}

// Returns a lane that waits at a barrier, or null once all have ended. As on a card, a barrier does not wait for a
// wave that has ended.
const BlockRunner::Fiber* BlockRunner::run_wave(unsigned wave) {
  Fiber* const lanes = fibers_ + wave * wave_size_;
  const unsigned lane_count = std::min(wave_size_, thread_count_ - wave * wave_size_);
  uint64_t linked = 0;
  for (unsigned lane = 0; lane < lane_count; ++lane) {
    if (lanes + lane == already_waiting_) {
      already_waiting_ = nullptr;
    } else if (lanes[lane].site != kExit) {
      linked |= uint64_t{1} << lane;
    }
  }
  Fiber* head = link_lanes(lanes, linked);

  for (;;) {
    if (head != &scheduler_) resume(*head);

    unsigned difference = 0;
    for (unsigned lane = 1; lane < lane_count; ++lane) difference |= lanes[lane].site ^ lanes[0].site;
    if (!difference && lanes[0].site == kExit) return nullptr;

    uint64_t live = first_bits(lane_count);
    const Fiber* first = std::find_if(lanes, lanes + lane_count, [](const Fiber& lane) { return lane.site != kExit; });
    for (unsigned lane = 0; difference && lane < lane_count; ++lane) {
      if (lanes[lane].site == first->site) continue;
      const Operation operation = operation_at(first->site);
      if (lanes[lane].site != kExit || operation == kBarrier) {
        fail(hipErrorLaunchFailure, "divergent ", name_of(operation), ": ", describe(*first), ", but ",
             describe(lanes[lane]));
      }
      live &= ~(uint64_t{1} << lane);
    }
    ++wave_steps_;
    if (operation_at(first->site) == kBarrier) return first;
    perform(*first, lanes, live);
    if (live != linked) head = link_lanes(lanes, linked = live);
  }
}

// Chains the lanes in `mask` in their turns, ending at the scheduler, and returns the first.
BlockRunner::Fiber* BlockRunner::link_lanes(Fiber* lanes, uint64_t mask) {
  Fiber* head = &scheduler_;
  for (unsigned turn = wave_size_; turn-- > 0;) {
    const unsigned lane = (turn ^ order_) & (wave_size_ - 1);
    if (!(mask >> lane & 1)) continue;
    lanes[lane].next = head;
    head = lanes + lane;
  }
  return head;
}

void BlockRunner::perform(const Fiber& first, Fiber* lanes, uint64_t live) {
  const auto exchange = [&](unsigned lane) -> Exchange& { return *static_cast<Exchange*>(lanes[lane].operands); };
  const auto for_live_lanes = [&](auto action) {
    for (uint64_t rest = live; rest; rest &= rest - 1) action(std::countr_zero(rest));
  };
  const auto broadcast = [&](uint64_t value) { for_live_lanes([&](unsigned lane) { exchange(lane).result = value; }); };

  switch (const Operation operation = operation_at(first.site)) {
    case kWaveBarrier:
      return;
    case kUnsupported:
      fail(hipErrorNotSupported, "the emulated device does not have ", static_cast<const char*>(first.operands));
    case kShuffle:
      return for_live_lanes([&](unsigned lane) {
        const unsigned source = exchange(lane).source_lane & (wave_size_ - 1);
        exchange(lane).result = live >> source & 1 ? exchange(source).value : ~uint64_t{0};  // poison
      });
    case kBallot: {
      uint64_t votes = 0;
      for_live_lanes([&](unsigned lane) { votes |= exchange(lane).value << lane; });
      return broadcast(votes);
    }
    case kReadFirstLane:
      return broadcast(exchange(std::countr_zero(live)).value);
    default: {
      if (live != first_bits(wave_size_)) {
        fail(hipErrorLaunchFailure, "divergent matrix instruction: ", describe(first), ", but only ",
             std::popcount(live), " of the wave's ", wave_size_, " lanes are running");
      }
      void* operands[64];
      for (unsigned lane = 0; lane < wave_size_; ++lane) operands[lane] = lanes[lane].operands;
      if (!multiply_(operation, operands, flush_half_subnormals_)) {
        fail(hipErrorLaunchFailure, "WMMA on gfx11 needs the same A and B in both half-waves: ", describe(first));
      }
    }
  }
}

// For __syncthreads_count and its kin.
void BlockRunner::count_votes() {
  const auto for_voters = [&](auto action) {
    for (unsigned thread = 0; thread < thread_count_; ++thread) {
      if (fibers_[thread].operands && fibers_[thread].site != kExit) {
        action(*static_cast<Exchange*>(fibers_[thread].operands));
      }
    }
  };
  uint64_t count = 0;
  for_voters([&](Exchange& vote) { count += vote.value; });
  for_voters([&](Exchange& vote) { vote.result = count; });
}

std::string BlockRunner::describe(const Fiber& fiber) {
  const std::string thread = join("thread (", fiber.index.x, ", ", fiber.index.y, ", ", fiber.index.z, ")");
  if (fiber.site == kExit) return thread + " has ended";
  return join(thread, " is at the ", name_of(operation_at(fiber.site)), " in ", fiber.file, ":",
              fiber.site >> kLineShift);
}

}  // namespace emulator
