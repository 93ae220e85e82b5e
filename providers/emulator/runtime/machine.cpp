#include "machine.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <sstream>
#include <string_view>

#include "error.h"

namespace emulator {
namespace {

thread_local int device_of_thread = 0;
bool forked = false;

uint64_t read_number(const char* variable, uint64_t fallback, uint64_t least, uint64_t most) {
  const char* found = std::getenv(variable);
  if (!found || !*found) return fallback;
  const std::string_view text = found;
  uint64_t value = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status != std::errc() || end != text.end() || value < least || value > most) {
    fail(hipErrorInvalidValue, variable, " is '", text, "'; set it to a whole number from ", least, " to ", most);
  }
  return value;
}

std::string read_arch() {
  const char* found = std::getenv("ROCM_EP_EMULATE");
  const std::string name = found ? found : "";
  const std::string arch = name.substr(0, name.find(':'));
  const bool known_family =
      (arch.starts_with("gfx9") && arch.size() == 6) || (arch.starts_with("gfx1") && arch.size() == 7);
  if (!known_family || arch.find_first_not_of("0123456789abcdef", 3) != std::string::npos) {
    fail(hipErrorNoDevice, "ROCM_EP_EMULATE is '", name,
         "'; set it to an AMD architecture such as gfx942, gfx1030, gfx1100 or gfx1201");
  }
  return arch;
}

// The variable lists positions in `devices`. As in HIP, the list ends at the first entry that is not one.
std::vector<int> select_devices(const char* variable, const std::vector<int>& devices) {
  const char* const list = std::getenv(variable);
  if (!list) return devices;
  std::vector<int> selected;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const size_t position = std::atoi(entry.c_str());
    if (position >= devices.size() || entry != std::to_string(position)) break;
    if (std::ranges::count(selected, devices[position]) == 0) selected.push_back(devices[position]);
  }
  return selected;
}

std::vector<int> read_visible_devices() {
  static_assert(kDeviceCount == 2);
  const auto devices = select_devices("HIP_VISIBLE_DEVICES", select_devices("ROCR_VISIBLE_DEVICES", {0, 1}));
  if (devices.empty()) fail(hipErrorNoDevice, "HIP_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES hides both of its devices");
  return devices;
}

Machine read_environment() {
  const std::string arch = read_arch();
  const size_t host_bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  Machine result{
      .arch = arch,
      .wave_size = arch.starts_with("gfx9") ? 64u : 32u,
      .mfma_flushes_half_subnormals = arch == "gfx90a",
      .is_integrated = read_number("ROCM_EP_EMULATE_INTEGRATED", 0, 0, 1) == 1,
      .compute_units = static_cast<int>(read_number("ROCM_EP_EMULATE_COMPUTE_UNITS", 4, 1, 4096)),
      .memory_bytes = read_number("ROCM_EP_EMULATE_MEMORY", host_bytes / 2, 1, host_bytes),
      .seed = read_number("ROCM_EP_EMULATE_SEED", 0, 0, UINT64_MAX),
      .visible_devices = read_visible_devices(),
  };
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return result;
}

}  // namespace

// Like all the runtime's state this is never destroyed, because other threads may still call in during exit.
const Machine& machine() {
  static const Machine& instance = *new Machine(read_environment());
  return instance;
}

void require_initialised() {
  if (forked) fail(hipErrorNotInitialized, "the HIP runtime does not survive fork; start child processes with spawn");
  machine();
}

int current_device() { return device_of_thread; }

void set_current_device(int device) {
  check_device(device);
  device_of_thread = device;
}

void check_device(int device) {
  const int count = machine().visible_devices.size();
  if (device < 0 || device >= count) {
    fail(hipErrorInvalidDevice, "there is no device ", device, "; the emulated machine has ", count);
  }
}

}  // namespace emulator
