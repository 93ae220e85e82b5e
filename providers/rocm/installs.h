// Finds the installs of ROCm and ranks them, without loading any. Python asks here too, so one ranking serves the
// runtime, the compiler and MIOpen, with or without Python in the process.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace rocm_ep::installs {

inline constexpr char kRuntime[] = "libamdhip64.so";
inline constexpr char kLibraryVariable[] = "ROCM_EP_HIP_LIBRARY";
inline constexpr int kOldestMajor = 6;

// In order of preference. rocm_ep/_toolchain/installs.py declares these too.
enum class Origin { kLoaded, kNamed, kTorch, kRocmSdk, kRocmPath, kLoaderVariable, kConda, kOpt, kSystem };

// One folder of libraries. The path of a library that it lacks is empty.
struct Install {
  Origin origin;
  std::filesystem::path folder, runtime, hiprtc, comgr;
  std::vector<int> version;  // HIP's, as far as the files tell

  // The process has no other choice.
  bool is_binding() const { return origin == Origin::kLoaded || origin == Origin::kNamed; }
  bool is_too_old() const { return !version.empty() && version[0] < kOldestMajor; }
};

// The best comes first. It looks no further once `is_enough` returns true. The system's folders are under `root`.
void search(const std::function<bool(const Install&)>& is_enough, const std::filesystem::path& root = "/");

// The newest file called `name`, with any version after it.
std::filesystem::path find_library(const std::filesystem::path& folder, const std::string& name);

// The libraries in this process whose names start with `prefix`.
std::vector<std::filesystem::path> list_loaded(const std::string& prefix);

// Those of the runtime's own install. Another's could bring a second runtime into the process.
std::vector<std::filesystem::path> list_miopens(const std::filesystem::path& runtime);

std::filesystem::path own_folder();

}  // namespace rocm_ep::installs
