// The compile service in a process of its own. It is a parent as rocm_ep/_base/process.py is, with the same framing.
#pragma once

#include <sys/types.h>

#include "file.h"
#include "service.h"

namespace rocm_ep {

class ChildService final : public Service {
 public:
  explicit ChildService(const std::vector<std::string>& command);
  ~ChildService() override { end(); }

 private:
  void exchange(const Message& question, const TakeReply& take) override;
  void send_bytes(std::string_view bytes);
  void send_number(uint64_t number);
  std::string receive_bytes(size_t size);
  uint64_t receive_number();
  // Waits for the child to leave, and says how it did.
  std::string end();
  [[noreturn]] void explain_death();

  File connection_, output_;
  pid_t child_ = 0;
};

}  // namespace rocm_ep
