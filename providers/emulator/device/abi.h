// What a compiled kernel and the emulated runtime agree on.
#pragma once

namespace emulator {

constexpr unsigned kAbiVersion = 1;

struct Dim3 {
  unsigned x, y, z;
};

// Why a thread stops to wait for others.
enum Operation : unsigned {
  kExit,
  kUnsupported,
  kBarrier,
  kWaveBarrier,
  kShuffle,
  kBallot,
  kReadFirstLane,
  kMfmaHalf,
  kMfmaFloat,
  kWmmaHalfGfx11,
  kWmmaHalfGfx12,
};

// An operation at a line of the source. Code addresses would not do, because optimisers duplicate calls.
constexpr unsigned kLineShift = 8;

// A lane's part in a shuffle, a ballot or a barrier that counts.
struct Exchange {
  unsigned long long value;
  unsigned long long result;
  unsigned source_lane;
};

// A lane's registers in a matrix instruction. The result replaces `accumulator`.
template <class Input, class Accumulator>
struct MatrixOperands {
  Accumulator accumulator;
  Input a, b;
};

struct Parameter {
  unsigned size;
  bool is_pointer;
};

// An image exports one of these for each kernel, under the kernel's name after "emulator_kernel_".
struct Kernel {
  void (*function)();
  void (*call)(void (*function)(), void* const* arguments);
  const Parameter* parameters;
  unsigned parameter_count;
  unsigned max_threads;
};

}  // namespace emulator
