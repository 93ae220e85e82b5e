#include "error.h"

#include <new>
#include <utility>

namespace emulator {
namespace {

thread_local Error latest{hipSuccess, ""};
thread_local hipError_t unread = hipSuccess;

}  // namespace

hipError_t record_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    latest = error;
  } catch (const std::bad_alloc&) {
    latest = {hipErrorOutOfMemory, ""};
  } catch (const std::exception& error) {
    latest = {hipErrorUnknown, error.what()};
  }
  return unread = latest.code;
}

HIP_API hipError_t hipGetLastError() { return std::exchange(unread, hipSuccess); }

HIP_API hipError_t hipPeekAtLastError() { return unread; }

HIP_API const char* hipGetErrorName(hipError_t code) {
  switch (code) {
#define EMULATOR_CASE(name, value, description) \
  case name:                                    \
    return #name;
    EMULATOR_HIP_ERRORS(EMULATOR_CASE)
#undef EMULATOR_CASE
  }
  return "hipErrorUnknown";
}

// For this thread's latest error the text tells what went wrong in detail, and lasts until its next error.
HIP_API const char* hipGetErrorString(hipError_t code) {
  if (code == latest.code && !latest.message.empty()) return latest.message.c_str();
  switch (code) {
#define EMULATOR_CASE(name, value, description) \
  case name:                                    \
    return description;
    EMULATOR_HIP_ERRORS(EMULATOR_CASE)
#undef EMULATOR_CASE
  }
  return "unknown error";
}

HIP_API hipError_t hipDrvGetErrorName(hipError_t code, const char** name) {
  if (!name) return hipErrorInvalidValue;
  *name = hipGetErrorName(code);
  return hipSuccess;
}

HIP_API hipError_t hipDrvGetErrorString(hipError_t code, const char** text) {
  if (!text) return hipErrorInvalidValue;
  *text = hipGetErrorString(code);
  return hipSuccess;
}

}  // namespace emulator
