// How often a program has asked for what is costly on a real card.
#pragma once

#include <atomic>
#include <cstdint>

namespace emulator {

// hipEmulatorTakeCounts gives them in this order.
enum Count { kUploads, kDownloads, kPageableBytes, kEventsRecorded, kPinnedBytes, kCountKinds };

inline std::atomic<std::uint64_t> counts[kCountKinds];

}  // namespace emulator
