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
  // A graph of just the node that `body` belongs to, with no constant's value.
  void write_parent(const OrtGraph* body, const OrtNode* parent);

 private:
  using Values = std::vector<const OrtValueInfo*>;

  void write_nodes(const OrtGraph* graph, const std::vector<const OrtNode*>& nodes, const Values& inputs,
                   const Values& outputs);
  void write_names(const Values& values, Values& seen);
  void write_node(const OrtNode* node, Values& seen);
  void write_attributes(const OrtNode* node);
  void write_attribute(const OrtOpAttr* attribute);
  void write_value(const OrtValueInfo* value);
  void write_type(const OrtTypeInfo* type);
  void write_location(const OrtExternalInitializerInfo* external);
  void write_tensor(const OrtValue* tensor, const OrtExternalInitializerInfo* external = nullptr);

  Question& question_;
  Json& json_;
  bool writes_constants_ = true;
  size_t depth_ = 0;  // of the graph that is being written, from 1
  std::vector<OrtOwned<OrtValue>> attribute_tensors_;
};

}  // namespace rocm_ep
