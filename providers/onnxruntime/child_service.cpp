#include "child_service.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "portable/error.h"

namespace rocm_ep {

static_assert(std::endian::native == std::endian::little, "The framing's numbers are sent as they lie in memory.");

ChildService::ChildService(const std::vector<std::string>& command) {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  connection_ = File(ends[0], "Cannot create a socket for the compiler");
  const File theirs(ends[1], "Cannot create a socket for the compiler");
  output_ = File::in_memory();

  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_.descriptor(), STDERR_FILENO);
  const int failure = posix_spawn(&child_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure) fail(ROCM_EP_FAILED, arguments[0], " cannot be started: ", std::strerror(failure), ".");
}

void ChildService::exchange(const Message& question, const TakeReply& take) {
  send_number(question.size());
  for (const std::string_view part : question) {
    send_number(part.size());
    send_bytes(part);
  }
  std::vector<std::string> reply;
  for (uint64_t left = receive_number(); left > 0; --left) reply.push_back(receive_bytes(receive_number()));
  take(Message(reply.begin(), reply.end()));
}

void ChildService::send_bytes(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(connection_.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) explain_death();
    if (count > 0) bytes.remove_prefix(count);
  }
}

void ChildService::send_number(uint64_t number) { send_bytes({reinterpret_cast<const char*>(&number), sizeof number}); }

std::string ChildService::receive_bytes(size_t size) {
  std::string bytes(size, '\0');
  for (size_t done = 0; done < size;) {
    const ssize_t count = recv(connection_.descriptor(), bytes.data() + done, size - done, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) explain_death();
    if (count > 0) done += count;
  }
  return bytes;
}

uint64_t ChildService::receive_number() { return read_integers(receive_bytes(sizeof(uint64_t))).at(0); }

std::string ChildService::end() {
  shutdown(connection_.descriptor(), SHUT_RDWR);  // which it sees even if a fork has copied the socket
  int status = 0;
  pid_t ended = -1;
  while (child_ && (ended = waitpid(child_, &status, 0)) < 0 && errno == EINTR) {
  }
  child_ = 0;
  if (ended < 0) return "it closed its connection";  // the application reaps its children, so the status is lost
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : join("exit status ", WEXITSTATUS(status));
}

void ChildService::explain_death() {
  constexpr size_t kTailBytes = 2000;
  const std::string ending = end();
  std::string_view last_words = output_.content();
  last_words.remove_prefix(last_words.size() - std::min(last_words.size(), kTailBytes));
  // Python cannot raise a message that starts inside a character.
  while (!last_words.empty() && (last_words.front() & 0xC0) == 0x80) last_words.remove_prefix(1);
  while (last_words.ends_with('\n') || last_words.ends_with('.')) last_words.remove_suffix(1);
  fail(ROCM_EP_FAILED, "Its process died: ", ending, last_words.empty() ? "" : ": ", last_words, ".");
}

}  // namespace rocm_ep
