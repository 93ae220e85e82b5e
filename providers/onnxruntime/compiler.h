// Asks the Python compiler, where this process has one. Only the creation of a session does: a run never enters Python.
#pragma once

#include <functional>
#include <string_view>

#include "json.h"

namespace rocm_ep {

// Gets each part of the answer. rocm_ep/_plugin/compiler.py lists the questions, and the parts.
using TakePart = std::function<void(std::string_view name, std::string_view content)>;

bool has_compiler();
void ask_compiler(const Json& question, const TakePart& take);

}  // namespace rocm_ep
