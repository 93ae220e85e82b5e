#include "ignored_settings.h"

#include "termination.h"

namespace rocm_ep {
namespace {

constexpr const char* kSessionEntries[] = {
    "ep.context_node_name_prefix", "ep.dynamic.workload_type",
    "ep.enable_weightless",        "ep.enable_weightless_ep_context_nodes",
    "ep.enable_weightless_mode",   "ep.share_ep_contexts",
    "ep.stop_share_ep_contexts",   "session.resource_cuda_partitioning_settings",
};
constexpr const char* kRunEntries[] = {"disable_synchronize_execution_providers", "gpu_graph_id"};

bool is_on(std::string_view value) { return !value.empty() && value != "0"; }

}  // namespace

IgnoredSettings::IgnoredSettings(const OrtSessionOptions* options, const Entries& entries, const OrtLogger* logger)
    : logger_(logger), options_(get<OrtSessionOptions*>(ort.CloneSessionOptions, options), ort.ReleaseSessionOptions) {
  for (const char* key : kSessionEntries) {
    if (entries.contains(key) && is_on(entries.at(key))) warn(join("The session entry ", key));
  }
  if (!Termination::is_supported())
    warn("Within a loop, RunOptions.terminate", " Please report this, with the version of ONNX Runtime.");
}

void IgnoredSettings::check_initializers(const std::vector<const OrtNode*>& nodes) {
  for (const OrtNode* node : nodes) {
    for (const auto& values : {inputs_of(node), captures_of(node)}) {
      for (const OrtValueInfo* value : values) {
        if (!value || !get<bool>(ort.ValueInfo_IsConstantInitializer, value) || !was_added(name_of(value))) continue;
        return warn("SessionOptions.add_initializer",
                    " ONNX Runtime gives a plugin the model's own weights. Use add_external_initializers.");
      }
    }
  }
}

// No call lists what was added, but adding a name to our copy fails if it is there already.
bool IgnoredSettings::was_added(const char* initializer) {
  static char element = 0;
  static const OrtValue* const stand_in = [] {  // never released, since any session's copy may point to it
    const auto* const host = get<OrtMemoryInfo*>(ort.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
    return get<OrtValue*>(ort.CreateTensorWithDataAsOrtValue, host, &element, size_t{1}, nullptr, size_t{0},
                          ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
  }();
  if (!checked_initializers_.insert(initializer).second) return false;
  const OrtOwned<OrtStatus> refusal(ort.AddInitializer(options_.get(), initializer, stand_in), ort.ReleaseStatus);
  return refusal != nullptr;
}

void IgnoredSettings::check_run(const OrtRunOptions* options) {
  for (const char* key : kRunEntries) {
    if (const char* value = ort.GetRunConfigEntry(options, key); value && is_on(value))
      warn(join("The run entry ", key));
  }
}

void IgnoredSettings::warn(const std::string& setting, const char* advice) {
  const std::lock_guard lock(mutex_);
  if (!warned_.insert(setting).second) return;
  log(logger_, ORT_LOGGING_LEVEL_WARNING, join(setting, " has no effect in rocm-ep.", advice));
}

}  // namespace rocm_ep
