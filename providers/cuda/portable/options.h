// The provider's options.
#pragma once

#include <rocm_ep_provider.h>

#include <span>
#include <string>
#include <vector>

namespace rocm_ep {

class Options {
 public:
  explicit Options(std::span<const RocmEpOption> given);
  Options(const Options&) = delete;

  int device_id = 0;
  bool use_graphs;
  std::vector<RocmEpOption> in_effect;  // flags are "0" or "1"

 private:
  std::string device_id_text_;
  std::pair<const char*, std::string> node_lists_[2] = {{"cpu_nodes", ""}, {"cpu_op_types", ""}};
};

}  // namespace rocm_ep
