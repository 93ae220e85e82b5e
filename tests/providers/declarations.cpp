// Compiles only if the provider's declarations agree with the vendor's header. Ours are in namespace rocm_ep, and the
// vendor's are global. The command line defines VENDOR_HEADER, and NODE as the name of a kernel node's parameters.
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "driver.h"
// Second, because its macros would rename what driver.h declares.
#include VENDOR_HEADER

// Whether two types are passed in the same way. An address may be a pointer on one side and 64 bits on the other.
template <class Ours, class Theirs>
constexpr bool alike() {
  using A = std::remove_cv_t<Ours>;
  using B = std::remove_cv_t<Theirs>;
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    return alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  } else if constexpr (std::is_void_v<A> || std::is_void_v<B>) {
    return std::is_void_v<A> && std::is_void_v<B>;
  } else if constexpr (std::is_class_v<A> || std::is_class_v<B>) {
    return std::is_class_v<A> && std::is_class_v<B>;  // handles, and the one struct that is compared below
  } else {
    return sizeof(A) == sizeof(B) && std::is_floating_point_v<A> == std::is_floating_point_v<B>;
  }
}

template <class... Ours>
struct Parameters {
  template <class Result, class... Theirs>
    requires(sizeof...(Ours) == sizeof...(Theirs) && alike<int, Result>() && (alike<Ours, Theirs>() && ...))
  static constexpr bool match(Result (*)(Theirs...)) {
    return true;
  }
};

#define TEXT(name) #name
#define EXPANDED_TEXT(name) TEXT(name)

#define CHECK_CONSTANT(name, value) static_assert(name == value, #name);
ROCM_EP_DRIVER_CONSTANTS(CHECK_CONSTANT)
ROCM_EP_PLATFORM_CONSTANTS(CHECK_CONSTANT)

namespace rocm_ep {

// The second assertion fails where the header would have sent a caller to a newer version of the symbol.
#define CHECK_FUNCTION(name, ...)                                \
  static_assert(Parameters<__VA_ARGS__>::match(&::name), #name); \
  static_assert(std::string_view(#name) == EXPANDED_TEXT(name), #name);
ROCM_EP_DRIVER_FUNCTIONS(CHECK_FUNCTION)
ROCM_EP_PLATFORM_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_MEMBER(name) \
  static_assert(offsetof(NODE, name) == offsetof(::NODE, name) && sizeof NODE::name == sizeof ::NODE::name, #name)
static_assert(sizeof(NODE) == sizeof(::NODE));
CHECK_MEMBER(func);
CHECK_MEMBER(sharedMemBytes);
CHECK_MEMBER(kernelParams);
CHECK_MEMBER(extra);
#ifdef __HIP_PLATFORM_AMD__
CHECK_MEMBER(gridDim);
CHECK_MEMBER(blockDim);
// name_target searches the first 8192 bytes for the architecture, past the 256 of the marketing name.
static_assert(sizeof(hipDeviceProp_tR0600) <= 8192 && offsetof(hipDeviceProp_tR0600, gcnArchName) >= 256);
#else
CHECK_MEMBER(gridDimX);
CHECK_MEMBER(gridDimY);
CHECK_MEMBER(gridDimZ);
CHECK_MEMBER(blockDimX);
CHECK_MEMBER(blockDimY);
CHECK_MEMBER(blockDimZ);
CHECK_MEMBER(kern);
CHECK_MEMBER(ctx);
static_assert(sizeof(CUgraphEdgeData) == sizeof(::CUgraphEdgeData) && CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC == 1);
static_assert(offsetof(CUgraphEdgeData, type) == offsetof(::CUgraphEdgeData, type));
#endif

}  // namespace rocm_ep
