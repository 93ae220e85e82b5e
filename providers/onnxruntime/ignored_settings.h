// Warns, once for each, of the settings that ONNX Runtime leaves to a provider, and that this one does not honour.
#pragma once

#include <mutex>
#include <set>

#include "ort.h"

namespace rocm_ep {

class IgnoredSettings {
 public:
  IgnoredSettings(const OrtSessionOptions* options, const Entries& entries, const OrtLogger* logger);

  // Looks for values from AddInitializer among the constants that these nodes read.
  void check_initializers(const std::vector<const OrtNode*>& nodes);
  void check_run(const OrtRunOptions* options);
  void warn(const std::string& setting, const char* advice = "");

 private:
  bool was_added(const char* initializer);

  const OrtLogger* const logger_;
  const OrtOwned<OrtSessionOptions> options_;  // a copy
  std::set<std::string> checked_initializers_, warned_;
  std::mutex mutex_;
};

}  // namespace rocm_ep
