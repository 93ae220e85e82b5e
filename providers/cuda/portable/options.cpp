#include "options.h"

#include <strings.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <string_view>

#include "error.h"
#include "platform.h"

namespace rocm_ep {
namespace {

// How many runs of three letters two names share, from 0 to 1. It does not mind the order of their words.
double likeness(std::string_view a, std::string_view b) {
  const auto triples_of = [](std::string_view name) {
    std::string text = join("_", name, "_");
    for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    std::vector<std::string> triples;
    for (size_t i = 0; i + 3 <= text.size(); ++i) triples.push_back(text.substr(i, 3));
    std::ranges::sort(triples);
    return triples;
  };
  const std::vector<std::string> first = triples_of(a), second = triples_of(b);
  std::vector<std::string> shared;
  std::ranges::set_intersection(first, second, std::back_inserter(shared));
  return 2.0 * shared.size() / (first.size() + second.size());
}

}  // namespace

Options::Options(std::span<const RocmEpOption> given) {
  for (const RocmEpOption& option : given) given_[option.key] = option.value;
  device_id = read_number("device_id", 0, INT_MAX, "a GPU's number, counting from 0");
  use_graphs = read_flag(platform::kGraphOption, platform::kGraphsByDefault);
  read_stream();
  read_memory();
  dnn = {read_flag("miopen_conv_exhaustive_search", false), read_flag("miopen_conv_use_max_workspace", true),
         read_flag("use_tf32", platform::kTf32ByDefault)};
  // Only the compiler reads these.
  read_flag("fp16_enable", false);
  read_flag("stage_tiles", false);
  read_flag("tunable_op_enable", true);
  read_flag("tunable_op_tuning_enable", false);
  read_number("tunable_op_max_tuning_duration_ms", 0, INT_MAX, "a number of milliseconds");
  for (const char* key : {"cpu_nodes", "cpu_op_types"}) values_[key] = given_[key];
  // This has nothing to do: docs/migration.md says why.
  read_flag("do_copy_in_default_stream", true);

  for (const auto& [key, value] : values_) in_effect.push_back({key.c_str(), value.c_str()});
  warn_of_unknown();
}

bool Options::read_flag(const char* key, bool fallback) {
  bool set = fallback;
  if (const auto found = given_.find(key); found != given_.end()) {
    const char* const value = found->second.c_str();
    set = !strcasecmp(value, "1") || !strcasecmp(value, "true");
    if (!set && strcasecmp(value, "0") && strcasecmp(value, "false")) {
      fail(ROCM_EP_INVALID_INPUT, "The option ", key, " is '", value, "'. Set it to 0 or 1.");
    }
  }
  values_[key] = set ? "1" : "0";
  return set;
}

std::uint64_t Options::read_number(const char* key, std::uint64_t fallback, std::uint64_t most, const char* meaning) {
  std::uint64_t number = fallback;
  if (const auto found = given_.find(key); found != given_.end()) {
    const std::string& value = found->second;
    const bool is_hexadecimal = value.starts_with("0x");
    const char* const end = value.data() + value.size();
    const auto result = std::from_chars(value.data() + 2 * is_hexadecimal, end, number, is_hexadecimal ? 16 : 10);
    if (result.ec != std::errc() || result.ptr != end || number > most) {
      fail(ROCM_EP_INVALID_INPUT, "The option ", key, " is '", value, "'. Set it to ", meaning, ".");
    }
  }
  values_[key] = std::to_string(number);
  return number;
}

// 0 is the default stream, which is what PyTorch reports until it is told to use another.
void Options::read_stream() {
  const std::uint64_t address = read_number("user_compute_stream", 0, UINT64_MAX, "a stream's address");
  const bool has_stream = read_flag("has_user_compute_stream", given_.contains("user_compute_stream")) || address != 0;
  values_["has_user_compute_stream"] = has_stream ? "1" : "0";
  if (has_stream) user_stream = address ? reinterpret_cast<RocmEpStream*>(address) : ROCM_EP_DEFAULT_STREAM;
}

void Options::read_memory() {
  memory.limit = read_number("gpu_mem_limit", SIZE_MAX, SIZE_MAX, "a number of bytes");

  const std::string strategy = given_.contains("arena_extend_strategy") ? given_["arena_extend_strategy"] : "0";
  memory.grows_exactly = strategy == "kSameAsRequested" || strategy == "1";
  if (!memory.grows_exactly && strategy != "kNextPowerOfTwo" && strategy != "0") {
    fail(ROCM_EP_INVALID_INPUT, "The option arena_extend_strategy is '", strategy,
         "'. Set it to kNextPowerOfTwo or kSameAsRequested.");
  }
  values_["arena_extend_strategy"] = memory.grows_exactly ? "kSameAsRequested" : "kNextPowerOfTwo";

  const auto read_function = [this]<class Function>(const char* key, Function*& function) {
    function = reinterpret_cast<Function*>(read_number(key, 0, UINT64_MAX, "a function's address"));
  };
  read_function("gpu_external_alloc", memory.allocate);
  read_function("gpu_external_free", memory.free);
  read_function("gpu_external_empty_cache", memory.empty_cache);
  if (!memory.allocate != !memory.free) {
    fail(ROCM_EP_INVALID_INPUT, "Only one of gpu_external_alloc and gpu_external_free is set. Set both, or neither.");
  }
}

// Applications hand every provider the same options, so an unknown one is not an error.
void Options::warn_of_unknown() {
  for (const auto& option : given_) {
    if (values_.contains(option.first)) continue;
    const auto nearest =
        std::ranges::max_element(values_, {}, [&](const auto& known) { return likeness(option.first, known.first); });
    warnings +=
        join("The option '", option.first, "' is unknown, and is ignored. The nearest is '", nearest->first, "'.\n");
  }
}

}  // namespace rocm_ep
