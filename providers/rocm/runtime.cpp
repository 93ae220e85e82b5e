// Loads the HIP runtime of the best install, or the emulated device.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "driver.h"
#include "error.h"
#include "installs.h"

namespace rocm_ep::platform {
namespace {

namespace fs = std::filesystem;

constexpr char kEmulator[] = "librocm_ep_emulator.so";
constexpr char kEmulateVariable[] = "ROCM_EP_EMULATE";
constexpr char kTooOld[] = ", which is too old. ";
constexpr int kVersionsPerMajor = 10'000'000;

std::string read_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

// From 7.2 to 7.12, ROCm reaches the card in WSL only if this variable asks. Without librocdxg, asking breaks it.
void enable_wsl(const installs::Install& install) {
  constexpr char kBridge[] = "librocdxg.so";
  if (access("/dev/dxg", F_OK) != 0 || access("/dev/kfd", F_OK) == 0) return;
  if (access((install.folder / kBridge).c_str(), F_OK) == 0 || dlopen(kBridge, RTLD_LAZY | RTLD_LOCAL)) {
    setenv("HSA_ENABLE_DXG_DETECTION", "1", /*overwrite=*/0);
  }
}

// HIP asks the loader for comgr by its soname. PyTorch's wheel has no file of that name, and LD_LIBRARY_PATH may lead to
// another install's. A library that is loaded already answers to its soname first.
void load_comgr(const installs::Install& install) {
  if (!install.comgr.empty() && installs::list_loaded("libamd_comgr").empty()) {
    dlopen(install.comgr.c_str(), RTLD_LAZY | RTLD_LOCAL);
  }
}

const Driver* accept_runtime(void* library, const installs::Install& install) {
  enable_wsl(install);
  load_comgr(install);
  auto driver = std::make_unique<Driver>(library, install.runtime, false);
  // With no GPU this call may fail, and then the missing GPU is the thing to report.
  if (int version = 0;
      driver->hipRuntimeGetVersion(&version) == hipSuccess && version < installs::kOldestMajor * kVersionsPerMajor) {
    fail(ROCM_EP_UNAVAILABLE, driver->path, " is HIP ", version / kVersionsPerMajor, kTooOld, kInstallRemedy);
  }
  return driver.release();
}

const Driver* open_runtime() {
  const Driver* driver = nullptr;
  std::string failures;
  installs::search([&](const installs::Install& install) {
    if (install.runtime.empty()) return false;
    const std::string path = install.runtime;
    if (install.is_too_old()) {
      failures += join(path, " is HIP ", install.version[0], kTooOld);
    } else if (void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      driver = accept_runtime(library, install);
    } else if (install.origin == installs::Origin::kNamed) {
      fail(ROCM_EP_UNAVAILABLE, installs::kLibraryVariable, " names ", path, ", which could not be loaded: ", dlerror(),
           ". Set it to the file of a HIP runtime, ", installs::kRuntime, ", or unset it.");
    } else {
      failures += join(path, " could not be loaded: ", dlerror(), ". If it needs the libraries beside it, put ",
                       install.folder.native(), " first in LD_LIBRARY_PATH. ");
    }
    return driver || install.is_binding();
  });
  if (driver) return driver;
  if (failures.empty()) {
    failures = join("The HIP runtime, ", installs::kRuntime, ", is not in PyTorch's wheel, the rocm_sdk wheels, ",
                    "ROCM_PATH, /opt/rocm or the loader's path. ");
  }
  fail(ROCM_EP_UNAVAILABLE, failures, kInstallRemedy);
}

// The emulator reads its settings once, so each combination of them gets a copy of the library to itself.
const Driver* open_emulator() {
  const fs::path path = installs::own_folder() / kEmulator;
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
