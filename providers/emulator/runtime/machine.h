// The emulated machine: its limits, and what the environment chose when the runtime was first used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace emulator {

constexpr int kDeviceCount = 2;
constexpr unsigned kMaxBlockThreads = 1024;
constexpr size_t kLdsBytes = 64 << 10;

// A NaN in every floating-point type, and -1 as an integer.
constexpr unsigned char kPoison = 0xff;

struct Machine {
  std::string arch;
  unsigned wave_size;
  bool mfma_flushes_half_subnormals;
  bool is_integrated;
  int compute_units;
  size_t memory_bytes;               // of each device
  uint64_t seed;                     // of the order in which threads run
  std::vector<int> visible_devices;  // the physical number of each device that the process sees
};

const Machine& machine();

int current_device();
void set_current_device(int device);
void check_device(int device);

}  // namespace emulator
