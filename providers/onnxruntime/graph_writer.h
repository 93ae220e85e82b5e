// Describes one of ONNX Runtime's graphs, for which it has no call of its own. rocm_ep/_plugin/graph.py reads this.
#pragma once

#include "ort.h"
#include "service.h"

namespace rocm_ep {

// Tensors are attached to the question, and are valid while the graph and the writer are.
class GraphWriter {
 public:
  explicit GraphWriter(Question& question) : question_(question), json_(question.json) {}

  // A partition takes its inputs and outputs from `fused_node`.
  void write(const OrtGraph* graph, const OrtNode* fused_node = nullptr);

 private:
  using Values = std::vector<const OrtValueInfo*>;

  void write_names(const Values& values, Values& seen);
  void write_node(const OrtNode* node, Values& seen);
  void write_attributes(const OrtNode* node);
  void write_attribute(const OrtOpAttr* attribute);
  void write_value(const OrtValueInfo* value);
  void write_type(const OrtTypeInfo* type);
  void write_tensor(const OrtValue* tensor, const OrtExternalInitializerInfo* external = nullptr);

  Question& question_;
  Json& json_;
  std::vector<OrtOwned<OrtValue>> attribute_tensors_;
};

}  // namespace rocm_ep
