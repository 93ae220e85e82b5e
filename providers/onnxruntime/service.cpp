#include "service.h"

#include <atomic>
#include <cstring>
#include <exception>

#include "portable/error.h"

namespace rocm_ep {
namespace {

// rocm_ep/_plugin/library.py declares these too.
struct MessagePart {
  const char* data;
  size_t size;
};
using PutReply = void (*)(void* receiver, const MessagePart* parts, size_t count);
// With no parts, it ends the conversation.
using Answer = void (*)(void** conversation, const MessagePart* parts, size_t count, PutReply put, void* receiver);

std::atomic<Answer> attached_answer = nullptr;

}  // namespace

void Service::ask(const Question& question, const TakeItem& take) {
  Message message{question.json.text()};
  message.insert(message.end(), question.attachments.begin(), question.attachments.end());
  exchange(message, [&](const Message& reply) {
    for (size_t i = 0; i + 1 < reply.size(); i += 2) {
      if (reply[i] == "error") throw Error(ROCM_EP_FAILED, std::string(reply[i + 1]));
      take(reply[i], reply[i + 1]);
    }
  });
}

bool AttachedService::exists() { return attached_answer != nullptr; }

AttachedService::~AttachedService() {
  if (const Answer answer = attached_answer; answer && conversation_)
    answer(&conversation_, nullptr, 0, nullptr, nullptr);
}

void AttachedService::exchange(const Message& question, const TakeReply& take) {
  struct Receiver {
    const TakeReply& take;
    std::exception_ptr failure;  // an exception cannot cross Python, so it waits here
    bool has_reply = false;
  } receiver{take, nullptr};
  const PutReply put = [](void* address, const MessagePart* parts, size_t count) noexcept {
    Receiver& self = *static_cast<Receiver*>(address);
    self.has_reply = true;
    try {
      Message reply;
      for (const MessagePart& part : std::span(parts, count)) reply.emplace_back(part.data, part.size);
      self.take(reply);
    } catch (...) {
      self.failure = std::current_exception();
    }
  };

  std::vector<MessagePart> parts;
  for (const std::string_view part : question) parts.push_back({part.data(), part.size()});
  if (const Answer answer = attached_answer) answer(&conversation_, parts.data(), parts.size(), put, &receiver);
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (!receiver.has_reply) fail(ROCM_EP_FAILED, "rocm-ep's compiler was interrupted.");
}

std::vector<int64_t> read_integers(std::string_view bytes) {
  std::vector<int64_t> integers(bytes.size() / sizeof(int64_t));
  if (!integers.empty()) std::memcpy(integers.data(), bytes.data(), integers.size() * sizeof(int64_t));
  return integers;
}

}  // namespace rocm_ep

// With null, it detaches the compiler.
extern "C" [[gnu::visibility("default")]] void rocm_ep_attach_compiler(void* answer) {
  rocm_ep::attached_answer = reinterpret_cast<rocm_ep::Answer>(answer);
}
