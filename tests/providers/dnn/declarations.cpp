// Compiles only if the DNN layer's declarations agree with VENDOR_HEADER. Ours are in namespace rocm_ep.
#include <cstddef>
#include <type_traits>

#include "dnn_library.h"
// Second, because its macros would rename what ours declares.
#include VENDOR_HEADER

// Whether two types are passed in the same way.
template <class Ours, class Theirs>
constexpr bool alike() {
  using A = std::remove_cv_t<Ours>;
  using B = std::remove_cv_t<Theirs>;
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    return alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  } else if constexpr (std::is_void_v<A> || std::is_void_v<B> || std::is_class_v<A> || std::is_class_v<B>) {
    return std::is_void_v<A> == std::is_void_v<B> && std::is_class_v<A> == std::is_class_v<B>;
  } else {
    return sizeof(A) == sizeof(B) && std::is_floating_point_v<A> == std::is_floating_point_v<B>;
  }
}

template <class... Ours, class Result, class... Theirs>
constexpr bool match(int (*)(Ours...), Result (*)(Theirs...)) {
  return alike<int, Result>() && (alike<Ours, Theirs>() && ...);
}

#define CHECK_CONSTANT(name, value) static_assert(name == value, #name);
ROCM_EP_DNN_CONSTANTS(CHECK_CONSTANT)
ROCM_EP_DNN_PLATFORM_CONSTANTS(CHECK_CONSTANT)

#define CHECK_FUNCTION(name, ...) static_assert(match(decltype(rocm_ep::DnnLibrary::name){}, &name), #name);
ROCM_EP_DNN_FUNCTIONS(CHECK_FUNCTION)
ROCM_EP_DNN_PLATFORM_FUNCTIONS(CHECK_FUNCTION)

static_assert(sizeof(RESULT) == sizeof(rocm_ep::RESULT));
static_assert(offsetof(RESULT, memory) == offsetof(rocm_ep::RESULT, memory));
static_assert(offsetof(RESULT, LAST_FIELD) == offsetof(rocm_ep::RESULT, LAST_FIELD));
