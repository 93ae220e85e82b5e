// How often a program has asked for what is costly on a real card.
#pragma once

#include <atomic>
#include <cstdint>

namespace emulator {

// hipEmulatorTakeCounts gives them in this order. A wave takes a step to start, and one after each barrier, shuffle or
// matrix instruction.
enum Count { kUploads, kDownloads, kPageableBytes, kEventsRecorded, kPinnedBytes, kWaveSteps, kCountKinds };

inline std::atomic<std::uint64_t> counts[kCountKinds];

}  // namespace emulator
