#include "late_compiler.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "portable/error.h"

namespace rocm_ep {

File LateCompiler::compile(const std::string& request) const {
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.insert(arguments.end(), {const_cast<char*>(request.c_str()), nullptr});

  File output = File::in_memory(), messages = File::in_memory();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, source.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, messages.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure) {
    fail(ROCM_EP_FAILED, "These inputs need a compile, and ", arguments[0],
         " cannot be started: ", std::strerror(failure),
         ". Make the model with `rocm-ep compile`, which covers every input.");
  }
  // The exit status is lost if the application reaps its children, so the output tells.
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  if (output.content().empty()) fail(ROCM_EP_FAILED, "These inputs need a compile, which failed. ", messages.content());
  return output;
}

}  // namespace rocm_ep
