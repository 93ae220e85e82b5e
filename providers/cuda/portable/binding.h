// What a program comes to for one set of input shapes and addresses, and the cache of those.
#pragma once

#include <memory>
#include <optional>

#include "device.h"
#include "plan.h"

namespace rocm_ep {

inline constexpr std::uint32_t kNoLabel = UINT32_MAX;
// In place of a kernel: a CONVOLVE instruction. Of the next two launches, one finishes it, and one replaces it.
inline constexpr std::uint32_t kLibraryConvolution = UINT32_MAX;

struct Launch {
  std::uint32_t kernel;
  Grid grid;
  std::uint32_t first_argument;  // index into Binding::arguments
  std::uint32_t argument_count;
  std::uint32_t label;  // index into Program::messages, or kNoLabel
  std::optional<std::int64_t> label_value;
};

struct BoundOutput {
  CUdeviceptr address = 0;
  size_t bytes = 0;
  size_t rank = 0;
  size_t first_dim = SIZE_MAX;  // index into Binding::dims, once the program has made the output
  std::optional<size_t> alias;  // the input whose memory it may share
};

struct Binding {
  const Program* program = nullptr;
  std::vector<Launch> launches;
  std::vector<std::int64_t> arguments;
  std::vector<BoundOutput> outputs;
  std::vector<std::int64_t> dims;
};

struct CachedBinding {
  Binding binding;
  std::vector<std::int64_t> key;
  std::uint64_t last_use = 0;
  unsigned runs = 0;
  Owned<CUgraphExec> graph;
};

// Bounded. A new entry takes over the memory of the least recently used, so a full cache allocates nothing.
class BindingCache {
 public:
  CachedBinding* find(const std::vector<std::int64_t>& key);
  // Leaves `binding` with spare memory in place of its contents.
  CachedBinding& insert(const std::vector<std::int64_t>& key, Binding& binding);
  void clear();
  // Whether another entry may have a graph. It drops one that has long been unused, if that makes room.
  bool make_room_for_graph();

 private:
  std::vector<std::unique_ptr<CachedBinding>> entries_;
  std::vector<std::uint64_t> hashes_;  // apart from the entries, so that a search reads little memory
  size_t bytes_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace rocm_ep
