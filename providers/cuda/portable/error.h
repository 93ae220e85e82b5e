// Failures travel as exceptions inside the library, and become a status at the ABI.
#pragma once

#include <rocm_ep_provider.h>

#include <sstream>
#include <stdexcept>
#include <string>

namespace rocm_ep {

struct Error : std::runtime_error {
  Error(RocmEpStatus status, const std::string& message) : std::runtime_error(message), status(status) {}
  RocmEpStatus status;
};

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(RocmEpStatus status, const Parts&... parts) {
  throw Error(status, join(parts...));
}

template <class... Parts>
[[noreturn]] void refuse_plan(const Parts&... parts) {
  fail(ROCM_EP_INVALID_BLOB, "The compiled plan is damaged: ", parts..., ". Compile the model again.");
}

}  // namespace rocm_ep
