// Finds a plan in the bytes of an EPContext node. docs/compiled-models.md defines them.
#pragma once

#include <functional>
#include <string_view>

namespace rocm_ep {

// Gives at most `size` bytes, which are valid until the next call.
using ReadContainer = std::function<std::string_view(size_t offset, size_t size)>;

// `targets` are those of its plans, between commas. Throws if `target` is not among them.
std::string_view find_plan(const ReadContainer& read, std::string_view targets, std::string_view target);

}  // namespace rocm_ep
