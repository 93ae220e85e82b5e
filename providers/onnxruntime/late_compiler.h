// Compiles during a run, for the rare inputs that a partition's first plan does not cover. It is a process of its own:
// a run may be on a thread that must not wait for the GIL, such as one that Python is joining.
#pragma once

#include <vector>

#include "file.h"

namespace rocm_ep {

struct LateCompiler {
  // What rocm_ep/_plugin/late.py prints, given `request` as its last argument and the source on its standard input.
  File compile(const std::string& request) const;

  std::vector<std::string> command;  // empty where the plan is complete
  File source;
};

}  // namespace rocm_ep
