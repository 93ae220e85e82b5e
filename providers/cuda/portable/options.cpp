#include "options.h"

#include <strings.h>

#include <charconv>
#include <string_view>

#include "error.h"
#include "platform.h"

namespace rocm_ep {
namespace {

const char* find_value(std::span<const RocmEpOption> given, std::string_view key) {
  const char* value = nullptr;
  for (const RocmEpOption& option : given) {
    if (option.key == key) value = option.value;
  }
  return value;
}

bool parse_flag(const char* key, const char* value) {
  if (!strcasecmp(value, "1") || !strcasecmp(value, "true")) return true;
  if (!strcasecmp(value, "0") || !strcasecmp(value, "false")) return false;
  fail(ROCM_EP_INVALID_INPUT, "The option ", key, " is '", value, "'. Set it to 0 or 1.");
}

int parse_device_id(std::string_view value) {
  int id = -1;
  const char* const end = value.data() + value.size();
  if (std::from_chars(value.data(), end, id).ptr != end || id < 0) {
    fail(ROCM_EP_INVALID_INPUT, "The option device_id is '", value, "'. Set it to a GPU's number, counting from 0.");
  }
  return id;
}

}  // namespace

Options::Options(std::span<const RocmEpOption> given) {
  if (const char* const value = find_value(given, "device_id")) device_id = parse_device_id(value);
  device_id_text_ = std::to_string(device_id);
  in_effect.push_back({"device_id", device_id_text_.c_str()});

  const auto flag = [&](const char* key, bool fallback) {
    const char* const value = find_value(given, key);
    const bool set = value ? parse_flag(key, value) : fallback;
    in_effect.push_back({key, set ? "1" : "0"});
    return set;
  };
  use_graphs = flag(platform::kGraphOption, platform::kGraphsByDefault);
  // Only the compiler reads these.
  flag("fp16_enable", false);
  flag("use_tf32", platform::kTf32ByDefault);
  for (auto& [key, text] : node_lists_) {
    if (const char* const value = find_value(given, key)) text = value;
    in_effect.push_back({key, text.c_str()});
  }
  flag("stage_tiles", false);
}

}  // namespace rocm_ep
