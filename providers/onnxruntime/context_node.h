// Reads and writes the EPContext nodes of compiled models.
#pragma once

#include "file.h"
#include "ort.h"
#include "service.h"

namespace rocm_ep {

bool is_our_context(const OrtNode* node);

class StoredContext {
 public:
  // `entries` are the session's, which say where a model that came as bytes has its files.
  StoredContext(const OrtGraph* graph, const OrtNode* node, const Entries& entries);

  // At most `size` bytes of the container. They are valid until the next call.
  std::string_view read(size_t offset = 0, size_t size = SIZE_MAX);
  // Adds the container to a question, or else the name of its file.
  void lend(Question& question) const;

  const std::string targets;

 private:
  std::string embedded_;
  File file_;
  std::string path_, last_read_;
};

// The node that stands for `fused_node` in the model that ep.context_enable writes.
OrtNode* make_context_node(const OrtGraph* graph, const Wiring& wiring, const OrtNode* fused_node, size_t number,
                           std::string_view container, const std::string& targets, const Entries& entries);

}  // namespace rocm_ep
