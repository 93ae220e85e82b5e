// Loads the images that rocm_ep/_toolchain/emulated.py builds.
//
// An image wraps an ELF shared object. We map it ourselves, because dlopen could neither read it from memory nor put
// its thread-local variables, which are its LDS, against guard pages.
#pragma once

#include <elf.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../device/abi.h"
#include "mapping.h"

namespace emulator {

class Module {
 public:
  // For the current device.
  explicit Module(const void* image);

  int device() const { return device_; }
  const Kernel& kernel(const std::string& name) const;

  // Of all the kernels together.
  size_t static_lds_bytes() const { return static_lds_bytes_; }

  // How much static LDS each kernel is known to need: nothing can be said when several share the module.
  size_t least_static_lds_bytes() const { return kernels_.size() == 1 ? static_lds_bytes_ : 0; }

  // Points the `extern __shared__` arrays at a launch's dynamic LDS.
  void place_dynamic_lds(size_t bytes) const;

 private:
  void map_segments(std::string_view elf);
  void link(std::string_view elf);
  void relocate(const Elf64_Rela& relocation, const Elf64_Sym& symbol, const std::string& name);

  int device_;
  std::optional<Mapping> memory_;
  size_t static_lds_bytes_ = 0;
  std::vector<int64_t*> dynamic_lds_slots_;
  std::map<std::string, const Kernel*> kernels_;
};

}  // namespace emulator
