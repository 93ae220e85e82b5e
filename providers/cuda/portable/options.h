// The provider's options: all those of the provider that ONNX Runtime removed, and the compiler's.
#pragma once

#include <rocm_ep_provider.h>

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace rocm_ep {

struct MemoryOptions {
  size_t limit = SIZE_MAX;
  bool grows_exactly = false;  // an arena leaves no room for larger inputs
  // The application's allocator.
  void* (*allocate)(size_t) = nullptr;
  void (*free)(void*) = nullptr;
  void (*empty_cache)() = nullptr;
};

struct DnnOptions {
  bool exhaustive_search, use_max_workspace, use_tf32;
};

class Options {
 public:
  explicit Options(std::span<const RocmEpOption> given);
  Options(const Options&) = delete;

  int device_id;
  bool use_graphs;
  RocmEpStream* user_stream = nullptr;
  MemoryOptions memory;
  DnnOptions dnn;
  std::vector<RocmEpOption> in_effect;  // flags are "0" or "1"
  std::string warnings;                 // a line for each unknown option

 private:
  bool read_flag(const char* key, bool fallback);
  std::uint64_t read_number(const char* key, std::uint64_t fallback, std::uint64_t most, const char* meaning);
  void read_stream();
  void read_memory();
  void warn_of_unknown();

  std::map<std::string, std::string> given_, values_;
};

}  // namespace rocm_ep
