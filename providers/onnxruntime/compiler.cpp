#include "compiler.h"

#include <atomic>
#include <exception>

#include "portable/error.h"

namespace rocm_ep {
namespace {

struct Reply {
  const TakePart& take;
  std::exception_ptr failure;  // an exception cannot cross Python, so it waits here
  bool is_complete = false;
};

using PutPart = void (*)(Reply* reply, const char* name, const char* content, size_t size);
using Answer = void (*)(const char* question, size_t size, PutPart put, Reply* reply);

std::atomic<Answer> attached_compiler = nullptr;

void put_part(Reply* reply, const char* raw_name, const char* content, size_t size) noexcept {
  if (reply->failure) return;
  try {
    const std::string_view name = raw_name;
    if (name == "error") throw Error(ROCM_EP_FAILED, {content, size});
    reply->is_complete = name == "end";
    if (!reply->is_complete) reply->take(name, {content, size});
  } catch (...) {
    reply->failure = std::current_exception();
  }
}

}  // namespace

bool has_compiler() { return attached_compiler != nullptr; }

void ask_compiler(const Json& question, const TakePart& take) {
  Reply reply{take, nullptr};
  if (const Answer answer = attached_compiler) answer(question.text().data(), question.text().size(), put_part, &reply);
  if (reply.failure) std::rethrow_exception(reply.failure);
  if (!reply.is_complete) fail(ROCM_EP_FAILED, "rocm-ep's compiler was interrupted.");
}

}  // namespace rocm_ep

// With null, it detaches the compiler.
extern "C" [[gnu::visibility("default")]] void rocm_ep_attach_compiler(void* answer) {
  rocm_ep::attached_compiler = reinterpret_cast<rocm_ep::Answer>(answer);
}
