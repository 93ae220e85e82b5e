// Finds a plan in the bytes of an EPContext node. docs/compiled-models.md defines them.
#pragma once

#include <string_view>

namespace rocm_ep {

// `targets` are those of its plans, between commas. Throws if `target` is not among them.
std::string_view find_plan(std::string_view container, std::string_view targets, std::string_view target);

}  // namespace rocm_ep
