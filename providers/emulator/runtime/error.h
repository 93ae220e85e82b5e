// Errors travel as exceptions inside the runtime, and become HIP's codes at its edge.
#pragma once

#include <sstream>
#include <string>

#include "hip_types.h"

#define HIP_API extern "C" __attribute__((visibility("default")))

namespace emulator {

struct Error {
  hipError_t code;
  std::string message;
};

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail(hipError_t code, const Parts&... parts) {
  throw Error{code, join(parts...)};
}

// What a caller's pointer refers to.
template <class T>
T& required(T* pointer) {
  if (!pointer) fail(hipErrorInvalidValue, "a required pointer is null");
  return *pointer;
}

// Keeps the exception in flight for this thread's hipGetErrorString and hipGetLastError.
hipError_t record_current_exception() noexcept;

// Reads the environment on first use. Throws if that failed, or if this is a forked child.
void require_initialised();

// The body of an exported function.
template <class Body>
hipError_t api(Body&& body) noexcept {
  try {
    require_initialised();
    body();
    return hipSuccess;
  } catch (...) {
    return record_current_exception();
  }
}

}  // namespace emulator
