// Finds and loads the HIP runtime.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "driver.h"
#include "error.h"

namespace rocm_ep::platform {
namespace {

namespace fs = std::filesystem;

constexpr char kRuntime[] = "libamdhip64.so";
constexpr char kEmulator[] = "librocm_ep_emulator.so";
constexpr char kEmulateVariable[] = "ROCM_EP_EMULATE";
constexpr int kOldestMajor = 6, kNewestMajor = 10;
constexpr int kVersionsPerMajor = 10'000'000;

std::string read_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

fs::path own_folder() {
  Dl_info info{};
  dladdr(kRuntime, &info);
  return fs::path(info.dli_fname ? info.dli_fname : "").parent_path();
}

// A process can hold only one HIP runtime, so one that PyTorch or the like has loaded must be ours too.
std::string find_loaded_runtime() {
  std::string found;
  const auto visit = [](dl_phdr_info* library, size_t, void* result) -> int {
    if (!fs::path(library->dlpi_name).filename().string().starts_with("libamdhip64")) return 0;
    *static_cast<std::string*>(result) = library->dlpi_name;
    return 1;
  };
  dl_iterate_phdr(visit, &found);
  return found;
}

std::vector<std::string> list_installed_runtimes() {
  std::vector<fs::path> folders;
  if (const fs::path root = read_variable("ROCM_PATH"); !root.empty()) folders = {root / "lib", root / "lib64"};
  folders.push_back(own_folder().parent_path().parent_path() / "_rocm_sdk_core/lib");  // AMD's wheels, beside ours
  folders.insert(folders.end(), {"/opt/rocm/lib", "/opt/rocm/lib64"});

  std::vector<std::string> paths;
  for (const fs::path& folder : folders) {
    std::set<std::string> names;  // a runtime-only package has no unversioned name
    std::error_code unreadable;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
      if (entry.path().filename().string().starts_with(kRuntime)) names.insert(entry.path());
    }
    if (!names.empty()) paths.push_back(*names.begin());
  }
  return paths;
}

const Driver* accept_runtime(void* library, const std::string& path) {
  auto driver = std::make_unique<Driver>(library, path, false);
  // With no GPU this call may fail, and then the missing GPU is the thing to report.
  if (int version = 0;
      driver->hipRuntimeGetVersion(&version) == hipSuccess && version < kOldestMajor * kVersionsPerMajor) {
    fail(ROCM_EP_UNAVAILABLE, path, " is HIP ", version / kVersionsPerMajor, ", which is too old. ", kInstallRemedy);
  }
  return driver.release();
}

const Driver* open_runtime() {
  const std::string loaded = find_loaded_runtime();
  std::string failures;
  for (const std::string& path : loaded.empty() ? list_installed_runtimes() : std::vector{loaded}) {
    if (void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return accept_runtime(library, path);
    failures += join(path, " could not be loaded: ", dlerror(), ". If it needs the libraries beside it, put ",
                     fs::path(path).parent_path().string(), " first in LD_LIBRARY_PATH. ");
  }
  for (int major = kNewestMajor + 1; major >= kOldestMajor; --major) {
    const std::string name = major > kNewestMajor ? kRuntime : join(kRuntime, ".", major);
    if (void* const library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return accept_runtime(library, name);
  }
  if (failures.empty()) {
    failures = join("The HIP runtime, ", kRuntime, ", is not in ROCM_PATH, the rocm_sdk wheels, /opt/rocm or the ",
                    "loader's path. ");
  }
  fail(ROCM_EP_UNAVAILABLE, failures, kInstallRemedy);
}

// The emulator reads its settings once, so each combination of them gets a copy of the library to itself.
const Driver* open_emulator() {
  const fs::path path = own_folder() / kEmulator;
  std::ifstream original(path, std::ios::binary);
  if (!original) fail(ROCM_EP_UNAVAILABLE, "The emulated device, ", path.string(), ", is missing. Reinstall rocm-ep.");
  // It stays open, since the loader would take a later copy with the same number for this one.
  const int descriptor = memfd_create(kEmulator, MFD_CLOEXEC);
  if (descriptor < 0) fail(ROCM_EP_UNAVAILABLE, "The emulated device needs memfd_create: ", std::strerror(errno), ".");
  const std::string copy = join("/proc/self/fd/", descriptor);
  std::ofstream(copy, std::ios::binary) << original.rdbuf();
  void* const library = dlopen(copy.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    close(descriptor);
    fail(ROCM_EP_UNAVAILABLE, path.string(), " could not be loaded: ", dlerror(), ". Reinstall rocm-ep.");
  }
  return new Driver(library, path, true);
}

std::set<std::string> read_emulator_settings() {
  std::set<std::string> settings;
  for (char** entry = environ; *entry; ++entry) {
    if (std::string_view(*entry).starts_with(kEmulateVariable)) settings.insert(*entry);
  }
  return settings;
}

}  // namespace

const Driver& load_driver() {
  if (read_variable(kEmulateVariable).empty()) {
    static const Driver* const runtime = open_runtime();  // tried again after a failure
    return *runtime;
  }
  static auto& mutex = *new std::mutex;
  static auto& emulators = *new std::map<std::set<std::string>, const Driver*>;
  const std::lock_guard lock(mutex);
  const Driver*& emulator = emulators[read_emulator_settings()];
  if (!emulator) emulator = open_emulator();
  return *emulator;
}

}  // namespace rocm_ep::platform
